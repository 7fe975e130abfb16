"""Writes the SDK for C: the header, the shared and the static library, and what CMake and pkg-config need."""

from __future__ import annotations

from pathlib import Path

from ringlet.native import systems, targets
from ringlet.native.systems import System
from ringlet.runtime import library
from ringlet.tools.destinations import write_files
from ringlet.version import VERSION

_ARCHIVE = "libringlet.a"


def write_sdk(folder: Path, target: str, system: str | None = None) -> list[Path]:
    processor = targets.baseline(targets.named(target)[0])
    chosen = systems.named(system, processor.family)
    libraries = library.shared_library().files(processor, chosen)
    libraries[_ARCHIVE] = library.static_library().archive(processor, chosen)
    descriptions = {
        "cmake/ringlet/ringlet-config.cmake": _cmake_package(chosen),
        "pkgconfig/ringlet.pc": _pkg_config("ringlet", "-L${libdir} -lringlet", chosen),
        "pkgconfig/ringlet-static.pc": _pkg_config(
            "ringlet-static", f"${{libdir}}/{_ARCHIVE} {_links(chosen)}", chosen
        ),
    }
    contents = {"include/ringlet.h": library.sources()["ringlet.h"].encode()}
    contents |= {f"lib/{name}": data for name, data in libraries.items()}
    contents |= {f"lib/{name}": text.encode() for name, text in descriptions.items()}
    return write_files(folder, contents)


def _links(system: System) -> str:
    """What the static library needs of the system."""
    return {systems.WINDOWS.name: "-lntdll", systems.MACOS.name: ""}.get(system.name, "-pthread -ldl -lm")


def _pkg_config(name: str, flags: str, system: System) -> str:
    return f"""prefix=${{pcfiledir}}/../..
libdir=${{prefix}}/lib

Name: {name}
Description: Runs Ringlet program files
Version: {VERSION}
Cflags: -I${{prefix}}/include
Libs: {flags}
Libs.private: {_links(system)}
"""


def _cmake_package(system: System) -> str:
    import_library = 'IMPORTED_IMPLIB "${ringlet_root}/lib/ringlet.lib"' if system is systems.WINDOWS else ""
    return f"""# find_package(ringlet) gives the targets ringlet::ringlet, which is shared, and ringlet::static.
set(ringlet_VERSION {VERSION})
if(TARGET ringlet::ringlet)
    return()
endif()
get_filename_component(ringlet_root "${{CMAKE_CURRENT_LIST_DIR}}/../../.." ABSOLUTE)

add_library(ringlet::ringlet SHARED IMPORTED)
set_target_properties(ringlet::ringlet PROPERTIES {import_library}
    IMPORTED_LOCATION "${{ringlet_root}}/lib/{system.library_name("ringlet")}"
    INTERFACE_INCLUDE_DIRECTORIES "${{ringlet_root}}/include")

add_library(ringlet::static STATIC IMPORTED)
set_target_properties(ringlet::static PROPERTIES
    IMPORTED_LOCATION "${{ringlet_root}}/lib/{_ARCHIVE}"
    INTERFACE_INCLUDE_DIRECTORIES "${{ringlet_root}}/include"
    INTERFACE_LINK_LIBRARIES "{";".join(_links(system).split())}")
"""
