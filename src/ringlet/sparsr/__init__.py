"""An independent host library, VM and kernel builder for Sparsr, an RV32I core with 4096-bit vector instructions."""

from ringlet.sparsr.builder import build_kernel
from ringlet.sparsr.device import Device
from ringlet.sparsr.image import Image
from ringlet.sparsr.sdk import write_sdk

__all__ = ["Device", "Image", "build_kernel", "write_sdk"]
