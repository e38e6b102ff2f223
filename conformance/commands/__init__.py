"""Every command but `run` and `report`, with what each prints."""
