"""Let compiled functions call one another, and still pay for only one compilation.

Numba optimises every function that a kernel calls and turns it into machine code, and then does so again
inside each caller. Here a called function, a *part*, is only translated to LLVM's language. A kernel links
its parts in, and is optimised once, as a whole. None of this changes how Numba compiles a user's own code.
"""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from numba.core import codegen, compiler, registry, types
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin

_TARGET = registry.cpu_target
_TYPES: dict[Callable[..., Any], Any] = {}
# Parts are plain loops. They have no closures or array expressions, and each variable keeps one type.
_IDLE_PASSES = {"inline_closure_likes", "nopython_rewrites", "reconstruct_ssa", "dead_branch_prune"}


class _Library(codegen.JITCodeLibrary):
    """The code of one function, which gets these attributes of LLVM's."""

    def __init__(self, name: str, attributes: tuple[str, ...]) -> None:
        super().__init__(_TARGET.target_context.codegen(), name)
        self.attributes = attributes
        self.called: list[Any] = []
        self.enable_object_caching()

    def add_ir_module(self, module: Any) -> None:
        for function in module.functions:
            if not function.is_declaration:
                # Unlike ``add``, this takes attributes that llvmlite does not list.
                function.attributes.update(self.attributes)
        super().add_ir_module(module)

    def add_linking_library(self, library: Any) -> None:
        self.called.append(library)

    def _optimize_functions(self, module: Any) -> None:
        """Leave out Numba's first round of optimisation, which the last round repeats."""
        module.data_layout = self._codegen._data_layout


class _Part(_Library):
    """Code that never runs by itself, and so is neither optimised nor turned into machine code."""

    def finalize(self) -> None:
        self._finalized = True


class _Kernel(_Library):
    """Code that Python calls, with one copy of each part that it needs."""

    def finalize(self) -> None:
        # The linker drops a function that nothing calls yet, so callers come first.
        for library in reversed(_callees_first(self, {})):
            codegen.JITCodeLibrary.add_linking_library(self, library)
        super().finalize()


def _callees_first(library: Any, found: dict[Any, None]) -> dict[Any, None]:
    """Add to ``found`` all that a library calls, each after all that it calls itself."""
    for called in getattr(library, "called", ()):
        if called not in found:
            _callees_first(called, found)[called] = None
    return found


class _Typing:
    """Numba's typing context, with a memory for calls on numbers. Without it, every ``+`` is looked up many times."""

    def __getattr__(self, name: str) -> Any:
        return getattr(_TARGET.typing_context, name)

    def resolve_function_type(self, function: Any, arguments: Any, keywords: Any) -> Any:
        is_plain = isinstance(function, types.Function) and not keywords
        if is_plain and not any(isinstance(each, types.IterableType) for each in arguments):
            return _signature(function, tuple(arguments))
        return _TARGET.typing_context.resolve_function_type(function, arguments, keywords)


@cache
def _signature(function: Any, arguments: tuple[Any, ...]) -> Any:
    return _TARGET.typing_context.resolve_function_type(function, arguments, {})


@contextmanager
def _without_collection() -> Iterator[None]:
    """Put off the collection of garbage, which would walk the compiler's many small objects again and again."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


class _KernelPipeline(compiler.Compiler):
    """Numba's compiler, writing to one of the libraries above."""

    library: type[_Library] = _Kernel
    attributes: tuple[str, ...] = ()

    def compile_extra(self, function: Callable[..., Any]) -> Any:
        self.state.library = self.library(function.__qualname__, self.attributes)
        self.state.typingctx = _Typing()
        with _without_collection():
            return super().compile_extra(function)


class _PartPipeline(_KernelPipeline):
    """The compiler of parts, without the passes that would find nothing to do."""

    library = _Part

    def define_pipelines(self) -> Any:
        (manager,) = super().define_pipelines()
        manager.passes = [step for step in manager.passes if step[0].name() not in _IDLE_PASSES]
        manager.finalize()
        return [manager]


def kernel_pipeline(attributes: tuple[str, ...]) -> type:
    """The ``pipeline_class`` with which Numba compiles a kernel that has these attributes of LLVM's."""
    return type("Pipeline", (_KernelPipeline,), {"attributes": attributes})


def link(
    name: Callable[..., Any], function: Callable[..., Any], attributes: tuple[str, ...] = (), **options: Any
) -> None:
    """Make compiled code that calls ``name`` run ``function``, as a part with these options of Numba's."""

    @cache
    def translated(arguments: tuple[Any, ...]) -> Any:
        flags = _TARGET.options.parse_as_flags(compiler.Flags(), {"nopython": True, **options})
        flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
        pipeline = _PartPipeline(
            _TARGET.typing_context, _TARGET.target_context, None, arguments, None, flags, {}
        )
        pipeline.attributes = attributes
        return pipeline.compile_extra(function)

    class Call(AbstractTemplate):
        key = staticmethod(name)

        def generic(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
            return None if keywords else translated(tuple(map(types.unliteral, arguments))).signature

    @lower_builtin(name, types.VarArg(types.Any))
    def call(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        part = translated(signature.args)
        context.add_linking_libs([part.library])
        return context.call_internal(builder, part.fndesc, signature, arguments)

    _TYPES[name] = types.Function(Call)
    alias(name, name)


def alias(name: Callable[..., Any], linked: Callable[..., Any]) -> None:
    """Make compiled code that calls ``name`` run what it would run for ``linked``."""
    infer_global(name, _TYPES[linked])
