"""The options under their earlier import path."""

from plainfeat.storage.options import DEFAULTS as DEFAULTS
from plainfeat.storage.options import Options as Options

Keywords = Options
