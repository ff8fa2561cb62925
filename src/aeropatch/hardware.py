"""Which device and precision this machine offers."""

import ctypes
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager

import torch

_M_TOP_PAD, _M_MMAP_THRESHOLD = -2, -3
"""Two of `mallopt`'s parameters."""


def default_device() -> torch.device:
    """This process's GPU, else the CPU. An empty CUDA_VISIBLE_DEVICES forces the CPU."""
    if not torch.cuda.is_available():
        return torch.device("cpu")
    return torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)) % torch.cuda.device_count())


def fast_dtype(device: torch.device) -> torch.dtype:
    """bfloat16 where the hardware computes it natively; emulated, it is slower than float32."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if native else torch.float32


@contextmanager
def full_precision() -> Iterator[None]:
    """True float32: by default cuDNN rounds convolution inputs to TF32's ten bits."""
    allowed = torch.backends.cudnn.allow_tf32
    torch.backends.cudnn.allow_tf32 = False
    try:
        yield
    finally:
        if allowed:  # Or a second lane, which found it off, could leave it so.
            torch.backends.cudnn.allow_tf32 = True


def keep_freed_memory() -> None:
    """glibc hands feature maps back to the kernel after each pass, and then faults them in again,
    which takes a sixth of an evaluation's time.
    """
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        libc.mallopt(_M_TOP_PAD, 128 << 20)


def describe(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    threads = torch.get_num_threads()
    return f"CPU, {threads} thread{'s' * (threads > 1)}"
