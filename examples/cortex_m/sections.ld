/* The board's own script names the regions CODE, CONSTANTS and RAM. */
ENTRY(on_reset)
_start = on_reset; /* zig names this entry itself, whatever ENTRY says */
SECTIONS {
    .text : { KEEP(*(.vectors)) *(.text*) } > CODE
    .rodata : { *(.rodata*) . = ALIGN(4); } > CONSTANTS
    .data : { data_start = .; *(.data*) . = ALIGN(4); data_end = .; } > RAM AT > CONSTANTS
    data_source = LOADADDR(.data);
    .bss (NOLOAD) : { . = ALIGN(4); zeros_start = .; *(.bss*) . = ALIGN(4); zeros_end = .; } > RAM
    .stack (NOLOAD) : { . = ALIGN(8); stack_start = .; . += 32K; stack_end = .; } > RAM
    /DISCARD/ : { *(.ARM.exidx*) *(.ARM.extab*) }
}
