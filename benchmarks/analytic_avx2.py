"""Holds every side of a comparison to AVX2, on an x86-64 Linux machine that has AVX-512."""

import ctypes
import subprocess
from pathlib import Path

from benchmarks.timing import matrix_rate

ENVIRONMENT = {
    "XLA_FLAGS": "--xla_cpu_max_isa=AVX2",
    "OPENBLAS_CORETYPE": "Haswell",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "ATEN_CPU_CAPABILITY": "avx2",
}
_FLAGS = "_ZZN3ynn24get_supported_arch_flagsEvE5flags"
_UP_TO_AVX2_AND_FMA = 0x7F


def hold_jax_products() -> None:
    """XLA's products come from YNNPACK, which has no setting for this, so its flags are masked."""
    matrix_rate(size=512)  # YNNPACK reads the processor's flags at its first product.
    maps = Path("/proc/self/maps").read_text().splitlines()
    addresses, *_, library = next(line for line in maps if "libjax_common" in line).split()
    symbols = subprocess.check_output(["nm", library], text=True).splitlines()
    offset = next(line for line in symbols if line.endswith(f" {_FLAGS}")).split()[0]
    flags = ctypes.c_uint64.from_address(int(addresses.split("-")[0], 16) + int(offset, 16))
    flags.value &= _UP_TO_AVX2_AND_FMA
