"""With this folder on its path, an interpreter's llguidance has the change that PLANTED names."""

import os

import planted

getattr(planted, os.environ["PLANTED"]).install()
