"""Fetching a model's files, and telling a wrong name from a hub that cannot be reached."""

from collections.abc import Sequence
from pathlib import Path

from ..errors import UnavailableError, UsageError

PROBE_SECONDS = 20
NO_SUCH_FILE = (401, 403, 404)  # the hub hides whether a private model exists


def download(name: str, files: Sequence[str]) -> dict[str, Path]:
    """Those of `files` that the model has. It must have the first."""
    import huggingface_hub as hub  # slow to import, and most runs have no use for it
    from huggingface_hub.errors import HFValidationError
    from huggingface_hub.utils.tqdm import disable_progress_bars

    disable_progress_bars()
    try:
        # Unlike a download, this does not retry for half a minute when there is no network.
        hub.get_hf_file_metadata(hub.hf_hub_url(name, files[0]), timeout=PROBE_SECONDS)
        return {file: path for file in files if (path := _fetch(name, file))}
    except HFValidationError as error:
        raise UsageError(f"model {name!r} is neither a folder nor a hub id") from error
    except Exception as error:  # each release of the client has its own transport errors
        if (status := _status(error)) in NO_SUCH_FILE:
            raise UsageError(
                f"model {name!r} is not a folder, and the hub has no {files[0]} for it "
                f"(HTTP {status}); for a gated model, set HF_TOKEN"
            ) from error
        # A file that is merely missing from the cache could name more stop ids.
        cached = {file: hub.try_to_load_from_cache(name, file) for file in files}
        if None in cached.values():
            raise UnavailableError(
                f"the model hub cannot be reached ({type(error).__name__}), "
                f"and {name} is not cached"
            ) from error
        return {file: Path(path) for file, path in cached.items() if isinstance(path, str)}


def _fetch(name: str, file: str) -> Path | None:
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(name, file))
    except Exception as error:
        if _status(error) in NO_SUCH_FILE:
            return None
        raise


def _status(error: BaseException | None) -> int | None:
    if error is None:
        return None
    status = getattr(getattr(error, "response", None), "status_code", None)
    return status or _status(error.__cause__)
