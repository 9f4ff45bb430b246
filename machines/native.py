"""Compiles LLVM IR to a native function that Python can call."""

from functools import cache
from typing import Any

from llvmlite import binding


class Native:
    """`function` is valid for as long as this object lives. A call releases the GIL."""

    def __init__(self, code: object, name: str, signature: Any, *, optimize: bool) -> None:
        module = binding.parse_assembly(str(code))
        target = _host().create_target_machine(
            cpu=binding.get_host_cpu_name(), features=binding.get_host_cpu_features().flatten()
        )
        if optimize:
            passes = binding.create_pass_builder(target, binding.create_pipeline_tuning_options(2))
            passes.getModulePassManager().run(module, passes)
        self._engine = binding.create_mcjit_compiler(module, target)
        self._engine.finalize_object()
        self.function = signature(self._engine.get_function_address(name))


@cache
def _host() -> binding.Target:
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    return binding.Target.from_default_triple()
