"""The entry point of a plain program. Only its imports run at build time."""

import atexit
import sys
import traceback
from importlib import import_module
from pathlib import Path
from types import ModuleType

from weir_preload import preload, preload_file

Err = import_module("componentize_py_types").Err
settings = import_module("weir_settings")
FOLDER = Path(str(settings.__file__)).parent
PATH = FOLDER / f"{settings.MAIN}.py"
CODE = compile(PATH.read_bytes(), PATH, "exec")
preload_file(str(PATH), None)
preload(FOLDER)


def succeeds() -> bool:
    main = sys.modules["__main__"] = ModuleType("__main__")
    main.__file__ = str(PATH)
    try:
        exec(CODE, vars(main))
    except SystemExit as stop:
        if not isinstance(stop.code, int | None):
            print(stop.code, file=sys.stderr)
        return stop.code in (None, 0)
    except BaseException as error:
        traceback.print_exception(
            error.with_traceback(getattr(error.__traceback__, "tb_next", None))
        )
        return False
    finally:
        # What the interpreter would do on its way out. Clearing closes the program's own files.
        atexit._run_exitfuncs()
        for stream in (sys.stdout, sys.stderr):
            if not stream.closed:
                stream.flush()
        vars(main).clear()
    return True


class Run:
    def run(self) -> None:
        if not succeeds():
            raise Err(None)
