#include "board.h"

#define COPROCESSOR_ACCESS (*(volatile uint32_t *)0xe000ed88)
#define SYSTICK_CONTROL (*(volatile uint32_t *)0xe000e010)
#define SYSTICK_RELOAD (*(volatile uint32_t *)0xe000e014)
#define SYSTICK_COUNT (*(volatile uint32_t *)0xe000e018)
#define TICK_MASK 0xffffffu
#define UNUSED_STACK 0xdeadbeefu

enum { OPEN = 1, PRINT = 4, WRITE = 5, READ = 6, EXIT = 0x20 };
enum { MODE_READ_BINARY = 1, MODE_WRITE_BINARY = 5, APPLICATION_EXIT = 0x20026 };

/* From sections.ld. */
extern uint32_t data_source[], data_start[], data_end[], zeros_start[], zeros_end[], stack_start[], stack_end[];

int main(void);

static intptr_t ask_host(uintptr_t operation, const void *arguments) {
    register uintptr_t first __asm__("r0") = operation;
    register const void *second __asm__("r1") = arguments;
    __asm__ volatile("bkpt 0xab" : "+r"(first) : "r"(second) : "memory");
    return (intptr_t)first;
}

void board_print(const char *text) { ask_host(PRINT, text); }

void board_print_number(uint32_t number) {
    if (number >= 10) board_print_number(number / 10);
    board_print((char[]){(char)('0' + number % 10), 0});
}

int board_open(const char *path, int is_for_writing) {
    size_t length = 0;
    while (path[length]) length++;
    return ask_host(OPEN,
                    (uintptr_t[]){(uintptr_t)path, is_for_writing ? MODE_WRITE_BINARY : MODE_READ_BINARY, length});
}

size_t board_read(int file, void *bytes, size_t size) {
    return size - (size_t)ask_host(READ, (uintptr_t[]){(uintptr_t)file, (uintptr_t)bytes, size});
}

void board_write(int file, const void *bytes, size_t size) {
    ask_host(WRITE, (uintptr_t[]){(uintptr_t)file, (uintptr_t)bytes, size});
}

uint32_t board_ticks(void) {
    static uint32_t last;
    uint32_t now = SYSTICK_COUNT;
    uint32_t ticks = (last - now) & TICK_MASK;
    last = now;
    return ticks;
}

size_t board_stack_bytes(void) {
    const uint32_t *word = stack_start;
    while (*word == UNUSED_STACK) word++;
    return (size_t)(stack_end - word) * sizeof *word;
}

static void stop(int status) {
    for (;;) ask_host(EXIT, (uintptr_t[]){APPLICATION_EXIT, (uintptr_t)status});
}

static void on_fault(void) {
    board_print("the processor faulted\n");
    stop(2);
}

/* Apart from `on_reset`, since the C compiler may use vector registers for these loops. */
static __attribute__((noinline)) void run(void) {
    for (uint32_t *word = data_start; word < data_end; word++) *word = data_source[word - data_start];
    for (uint32_t *word = zeros_start; word < zeros_end; word++) *word = 0;
    for (volatile uint32_t *word = stack_start; word < stack_end - 64; word++) *word = UNUSED_STACK;
    SYSTICK_RELOAD = TICK_MASK;
    SYSTICK_CONTROL = 5; /* on, at the processor's clock */
    stop(main());
}

void on_reset(void) {
    COPROCESSOR_ACCESS |= 0xfu << 20; /* turns on the floating-point unit, and Helium */
    __asm__ volatile("dsb\n isb" ::: "memory");
    run();
}

__attribute__((section(".vectors"), used)) static const struct {
    void *stack;
    void (*handlers[3])(void);
} vectors = {stack_end, {on_reset, on_fault, on_fault}};
