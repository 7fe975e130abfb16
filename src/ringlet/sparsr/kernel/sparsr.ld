/* Lays out a Sparsr kernel. Code goes to IMEM, which a kernel cannot read, so constants go to DMEM with the data.
 * DMEM holds, in order: the kernel's arguments, .bss from __bss_origin, .data, and the stack, down from the top. */
ENTRY(_start)

PROVIDE(__text_origin = 0);
PROVIDE(__bss_origin = 0x80000000);
PROVIDE(__stack_size = 1024);

/* Separate segments, or a linker may pad the file across the 2 GiB between the two memories. */
PHDRS { imem PT_LOAD; dmem PT_LOAD; }

SECTIONS
{
    .text __text_origin : {
        KEEP(*(.text.sparsr_start))
        *(.text .text.*)
    } :imem
    .bss __bss_origin (NOLOAD) : {
        __bss_start = .;
        *(.sbss .sbss.* .bss .bss.* COMMON)
        . = ALIGN(4);
        __bss_end = .;
    } :dmem
    .data : {
        *(.srodata .srodata.* .rodata .rodata.* .sdata .sdata.* .data .data.*)
        . = ALIGN(4);
    }
    __data_end = .;
    .constructors : { KEEP(*(.preinit_array .init_array .init_array.* .ctors .ctors.*)) }
    /DISCARD/ : { *(.eh_frame .eh_frame_hdr .comment .note .note.*) }
}

ASSERT(SIZEOF(.text) <= 0x10000, "the code does not fit the 64 KiB of IMEM; split the kernel")
ASSERT(SIZEOF(.constructors) == 0, "nothing runs a kernel's constructors; initialise in kernel_main")
ASSERT(__bss_origin >= 0x80000000, "__bss_origin is not in DMEM; use an address from 0x80000000")
ASSERT((__bss_origin & 3) == 0, "__bss_origin is not aligned; use a multiple of 4")
ASSERT(__data_end + __stack_size <= 0x80010000, "the data and the stack do not fit the 64 KiB of DMEM; use less data")
