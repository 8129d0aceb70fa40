"""Nothing assumes this processor."""

import struct
import subprocess
import sys
from pathlib import Path

import pytest

from serrate.backends.cpu import kernel, llvm, render
from serrate.backends.cpu.kernels.reductions import PLAIN
from serrate.backends.cpu.layout import Layout, Reading
from serrate.base.dtypes import FLOAT16, FLOAT32, FLOAT64, INT64
from serrate.base.elementwise import table
from serrate.base.elementwise.expr import element
from serrate.base.elementwise.program import Program
from tests.support.peers import ROOT

ARM = llvm.Target("aarch64-unknown-linux-gnu", "neoverse-n1", "")
ELF_MACHINE_ARM = 183
HEADS = Reading(INT64, True, 8, True, True, "looked_up")


@pytest.fixture(scope="module", autouse=True)
def _all_targets():
    llvm.binding.initialize_all_targets()
    llvm.binding.initialize_all_asmprinters()


@pytest.mark.parametrize("dtype", [FLOAT16, FLOAT32, FLOAT64])
@pytest.mark.parametrize(
    "function", [table.RELU, table.TANH, table.SQRT, table.SIN], ids=lambda f: f.name
)
def test_elementwise_kernels_compile_for_arm(function, dtype):
    text, _ = render.render(Program([dtype], function(element(0, dtype))), 0, ARM.has_float16)
    assert struct.unpack_from("<H", llvm.compile_object(text, ARM), 18) == (ELF_MACHINE_ARM,)


@pytest.mark.parametrize(
    ("name", "constants"),
    [
        ("pool.launch", ()),
        ("pool.worker", ()),
        ("padding.pad", (INT64, False)),
        ("blocks.pieces", (False,)),
        ("checks.compressed", (INT64, INT64, True)),
        ("ordering.sort_rows", (INT64, FLOAT16, False, True, False)),
        (
            "reductions.reduce",
            ("max", Layout(INT64, FLOAT16, FLOAT32, 32, True, False), PLAIN, FLOAT32),
        ),
        ("dots.dots", (Layout(INT64, FLOAT32, FLOAT32, 64, False, True), HEADS, True)),
        ("products.pattern", (INT64, True)),
    ],
)
def test_written_kernels_compile_for_arm(name, constants):
    code = llvm.compile_object(kernel.kernel_text(name, constants), ARM)
    assert struct.unpack_from("<H", code, 18) == (ELF_MACHINE_ARM,)


def test_no_kernel_names_an_instruction_set():
    sources = [path.read_text() for path in Path(kernel.__file__).parent.rglob("*.py")]
    assert len(sources) > 10
    assert not any(word in text for text in sources for word in ("llvm.x86", "InlineAsm", " asm "))


def test_the_baseline_processor_gives_the_same_answers(monkeypatch):
    """On x86 that is SSE2: no wide vectors, no fused multiply-add and no float16."""
    monkeypatch.setenv("SERRATE_CPU", "generic")
    chosen = "(accuracy and (sin or tanh or 1.5) and not asin and not sinh and not atanh)"
    chosen += " or edges or (equals_a_loop and float32 and numpy)"
    chosen += " or (equal_a_loop and float16 and not bfloat16 and not torch)"
    files = [
        "tests/sparse/test_accuracy.py",
        "tests/sparse/test_unary.py",
        "tests/test_operators.py",
        "tests/ragged/test_arithmetic_over_rows.py",
    ]
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "-k", chosen, *files]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stdout[-3000:]
