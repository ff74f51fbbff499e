"""The entry point of a filter, an output or a source."""

from importlib import import_module
from pathlib import Path

from weir import _driver, _wit
from weir_preload import preload

settings = import_module("weir_settings")
import_module(settings.MAIN)
preload(Path(str(settings.__file__)).parent)

DRIVERS = (_driver.Filtering, _driver.Delivering, _driver.Polling)
driver = next(each for each in DRIVERS if each.kind == settings.KIND)
driver.check()
driver.interface = import_module(f"wit_world.exports.{driver.__name__.lower()}")
_ = _wit.host, _wit.script, _wit.text
# The bindings look for a class that is named after the interface.
globals()[driver.__name__] = driver
