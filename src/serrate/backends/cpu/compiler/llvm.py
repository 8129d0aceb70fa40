"""Turns LLVM's text form into machine code for this processor, and loads it."""

from __future__ import annotations

import contextlib
import functools
import mmap
import os
from typing import Any, NamedTuple

import llvmlite
import llvmlite.binding as binding

from serrate.backends.cpu.compiler import symbols

ENTRY_POINTS = ("whole", "part")

# LLVM ends the process if it cannot map memory, so there must be room for this many mappings
# before it starts. A loaded kernel takes at most three, and `malloc` may take some.
SPARE_MAPPINGS = 16
BYTES_TO_LOAD, BYTES_TO_COMPILE = 4 << 20, 64 << 20


class Target(NamedTuple):
    triple: str
    processor: str
    features: str

    @property
    def has_float16(self) -> bool:
        """Whether the processor converts float16 itself."""
        return "+f16c" in self.features or self.triple.startswith(("aarch64", "arm64"))

    @property
    def registers(self) -> tuple[int, int]:
        """How many vector registers it has, and the bytes of each."""
        if "+avx512f" in self.features:
            return 32, 64
        if "+avx" in self.features:
            return 16, 32
        return 16 if self.triple.startswith("x86") else 32, 16

    def machine(self) -> Any:
        # The same choices as in Numba, so ones that this loader handles on each architecture.
        reloc = {"x86": "static", "ppc": "pic"}.get(self.triple[:3], "default")
        return binding.Target.from_triple(self.triple).create_target_machine(
            self.processor, self.features, opt=3, reloc=reloc, codemodel="jitdefault", jit=True
        )


@functools.cache
def target() -> Target:
    """This processor, or with `SERRATE_CPU=generic` the baseline of its architecture."""
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    triple = binding.get_process_triple()
    if processor := os.environ.get("SERRATE_CPU"):
        if processor != "generic":  # LLVM ends the process for a name that it does not know
            raise ValueError(f"SERRATE_CPU must be 'generic' or unset, but is {processor!r}")
        return Target(triple, processor, "")
    try:
        features = binding.get_host_cpu_features().flatten()
    except RuntimeError:  # LLVM cannot list them on every system; the name then implies them
        features = ""
    return Target(triple, binding.get_host_cpu_name(), features)


def identity() -> str:
    """Everything but the source that machine code depends on."""
    return f"{llvmlite.__version__} {binding.llvm_version_info} {target()}"


def _require_room(nbytes: int, purpose: str) -> None:
    """Python's anonymous mappings are shared ones, so the system counts each by itself."""
    try:
        with contextlib.ExitStack() as held:
            for _ in range(SPARE_MAPPINGS):
                held.enter_context(mmap.mmap(-1, nbytes // SPARE_MAPPINGS))
    except OSError as error:
        limits = "the process is at its limit of memory or of memory mappings"
        raise MemoryError(f"cannot {purpose} a kernel: {limits}") from error


def compile_object(text: str, processor: Target) -> bytes:
    """An object file that exports `ENTRY_POINTS` and nothing else."""
    _require_room(BYTES_TO_COMPILE, "compile")
    machine = processor.machine()
    with binding.create_context() as context, binding.parse_assembly(text, context) as module:
        module.triple = processor.triple
        module.data_layout = str(machine.target_data)
        for symbol in (*module.functions, *module.global_variables):
            if not symbol.is_declaration and symbol.name not in ENTRY_POINTS:
                symbol.linkage = "internal"
        module.verify()
        options = binding.create_pipeline_tuning_options(speed_level=3)
        passes = binding.create_pass_builder(machine, options)
        passes.getModulePassManager().run(module, passes)
        return bytes(machine.emit_object(module))


def load_object(code: bytes) -> list[int]:
    """The addresses of `ENTRY_POINTS`. LLVM's loader reports no failure, so each is foreseen."""
    _require_room(BYTES_TO_LOAD + 2 * len(code), "load")
    try:
        binding.check_jit_execution()
    except OSError as error:
        reason = "the system does not let this process run code that it compiles"
        raise OSError(f"cannot load a kernel: {reason}; use the portable back end") from error
    # Making an engine is also what lets LLVM find the process's own symbols.
    with binding.create_mcjit_compiler(binding.parse_assembly(""), target().machine()) as engine:
        for name in sorted(symbols.undefined(code)):
            if not binding.address_of_symbol(name):
                raise RuntimeError(f"cannot load a kernel: it calls {name}, which is not here")
        engine.add_object_file(binding.ObjectFileRef.from_data(code))
        engine.finalize_object()
        addresses = [engine.get_function_address(name) for name in ENTRY_POINTS]
        if not all(addresses):
            raise RuntimeError("cannot load a kernel: LLVM found no address for its code")
        engine.detach()  # never unloaded: a worker may still be in this code while Python exits
    return addresses
