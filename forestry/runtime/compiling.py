"""numba's compiler, without the work that kernels do not need. That work would be half of the first run.

Nothing here changes a result. It leans on numba's private parts, so `kernels` imports it only with numba 0.68.
"""

from functools import cache
from typing import Any

from llvmlite import binding
from numba import types
from numba.core import ir, ir_utils, typed_passes, untyped_passes
from numba.core.analysis import compute_cfg_from_blocks
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.compiler_machinery import FunctionPass, PassManager, register_pass


@register_pass(mutates_CFG=True, analysis_only=False)
class _SkipAbsent(FunctionPass):
    """Code under `if argument.field:` is not compiled where that field is None. numba does so only for arguments."""

    _name = "forestry_skip_absent"

    def __init__(self) -> None:
        FunctionPass.__init__(self)

    def run_pass(self, state: Any) -> bool:
        blocks = state.func_ir.blocks
        for block in blocks.values():
            branch = block.terminator
            if isinstance(branch, ir.Branch) and _known_type(branch.cond, state) == types.none:
                block.body[-1] = ir.Jump(branch.falsebr, branch.loc)
        for label in compute_cfg_from_blocks(blocks).dead_nodes():
            del blocks[label]
        state.func_ir._definitions = ir_utils.build_definitions(blocks)
        return True


def _known_type(variable: ir.Var, state: Any) -> types.Type | None:
    """The type of an argument, or of a field within one, even if it is being tested for truth."""
    source = ir_utils.guard(ir_utils.get_definition, state.func_ir, variable)
    if isinstance(source, ir.Arg):
        return state.args[source.index]
    operation = getattr(source, "op", None)
    if operation == "call" and getattr(state.func_ir.get_definition(source.func), "value", None) is bool:
        return _known_type(source.args[0], state)
    record = _known_type(source.value, state) if operation == "getattr" else None
    if isinstance(record, types.NamedTuple | types.NamedUniTuple):
        return record[record.fields.index(source.attr)]
    return None


# Kernels have no closures, array expressions, context managers or exceptions, which numba's other passes are for.
_PASSES = (
    untyped_passes.TranslateByteCode,
    untyped_passes.FixupArgs,
    _SkipAbsent,
    untyped_passes.IRProcessing,
    untyped_passes.GenericRewrites,
    untyped_passes.ReconstructSSA,
    typed_passes.NopythonTypeInference,
    typed_passes.PreLowerStripPhis,
    typed_passes.InlineOverloads,
    typed_passes.IRLegalization,
    typed_passes.AnnotateTypes,
    typed_passes.NativeLowering,
    typed_passes.NoPythonBackend,
)


class _Typing:
    """numba's typing context, but each call is worked out once, and a step is not compiled anew for each constant."""

    def __init__(self, context: Any) -> None:
        self._context = context
        self._resolve = cache(
            lambda function, arguments, pairs: context.resolve_function_type(function, arguments, dict(pairs))
        )
        self.resolve_setitem = cache(context.resolve_setitem)
        self.resolve_getattr = cache(context.resolve_getattr)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._context, name)

    def resolve_function_type(self, function: types.Type, arguments: Any, keywords: Any) -> Any:
        if isinstance(function, types.Dispatcher):
            arguments = map(types.unliteral, arguments)
        return self._resolve(function, tuple(arguments), tuple(dict(keywords).items()))


_typing = cache(_Typing)


class _KernelLibrary(JITCodeLibrary):
    def _optimize_functions(self, module: Any) -> None:
        """Only tidy them, as the whole is optimised once it is linked. These passes make plain loops of ranges."""
        module.data_layout = self._codegen._data_layout
        passes = binding.create_new_module_pass_manager()
        passes.add_sroa_pass()
        passes.add_instruction_combine_pass()
        passes.add_jump_threading_pass()
        passes.add_simplify_cfg_pass()
        passes.run(module, self._codegen._pass_builder())

    def _optimize_final_module(self) -> None:
        """In one go: numba's first go is for reference counts, and kernels have none."""
        passes, builder = self._codegen._module_pass_manager(opt=2)
        passes.run(self._final_module, builder)


class _StepLibrary(_KernelLibrary):
    """numba would optimise a step and make machine code of it, then do both again in each caller, at every depth."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_specific(self) -> None:
        """Set the code aside for callers, and leave none to be made into machine code."""
        self._finalized = True
        self._get_module_for_linking()
        for function in self._final_module.functions:
            if not function.is_declaration:
                function.linkage = binding.Linkage.available_externally
        super()._finalize_specific()


class KernelCompiler(Compiler):
    library_class: type[JITCodeLibrary] = _KernelLibrary

    def define_pipelines(self) -> Any:
        self.state.typingctx = _typing(self.state.typingctx)
        self.state.library = self.library_class(self.state.targetctx.codegen(), self.state.func_id.func_qualname)
        self.state.library.enable_object_caching()
        pipeline = PassManager("nopython")
        for each in _PASSES:
            pipeline.add_pass(each)
        pipeline.finalize()
        return [pipeline]


class StepCompiler(KernelCompiler):
    library_class = _StepLibrary
