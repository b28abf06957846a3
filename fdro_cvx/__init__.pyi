from ._base.errors import AccuracyWarning as AccuracyWarning
from ._base.errors import CoverageWarning as CoverageWarning
from ._base.errors import EmptySetError as EmptySetError
from ._base.version import __version__ as __version__
from ._logs.log import BanditLog as BanditLog
from ._logs.read import read_log as read_log
