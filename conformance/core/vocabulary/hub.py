"""Fetching a model's files, and telling a wrong name from a hub that cannot be reached."""

from pathlib import Path

from ..errors import UnavailableError, UsageError

PROBE_SECONDS = 20
NO_SUCH_FILE = (401, 403, 404)  # the hub hides whether a private model exists


class Hub:
    def __init__(self, name: str) -> None:
        self.name = name
        self.status: int | None = None  # the HTTP status of the last file that was not found
        self._reached = False
        self._outage: Exception | None = None

    def fetch(self, file: str) -> Path | None:
        """None if the model has no such file."""
        import huggingface_hub as hub  # slow to import, and most runs have no use for it
        from huggingface_hub.errors import HFValidationError
        from huggingface_hub.utils.tqdm import disable_progress_bars

        disable_progress_bars()
        try:
            if not (self._reached or self._outage):
                # Unlike a download, this does not retry for half a minute when there is no network.
                hub.get_hf_file_metadata(hub.hf_hub_url(self.name, file), timeout=PROBE_SECONDS)
                self._reached = True
            if self._reached:
                return Path(hub.hf_hub_download(self.name, file))
        except HFValidationError as error:
            raise UsageError(f"model {self.name!r} is not a file, a folder or a hub id") from error
        except Exception as error:  # each release of the client has its own transport errors
            if (status := _status(error)) in NO_SUCH_FILE:
                self.status = status
                return None
            self._reached, self._outage = False, error
        # A file that is merely missing from the cache could name more stop ids.
        if (cached := hub.try_to_load_from_cache(self.name, file)) is None:
            raise UnavailableError(
                f"the model hub cannot be reached ({type(self._outage).__name__}), "
                f"and {self.name} is not cached"
            )
        return Path(cached) if isinstance(cached, str) else None


def _status(error: BaseException | None) -> int | None:
    if error is None:
        return None
    status = getattr(getattr(error, "response", None), "status_code", None)
    return status or _status(error.__cause__)
