"""The scalar core against Unicorn, the wide instructions against NumPy, and every fault."""

import random

import numpy as np
import pytest
import sparsr_testing as testing
import unicorn
from sparsr_testing import (
    IMEM_WORDS,
    RETURN,
    ROWS,
    add_immediate,
    branch,
    constant,
    i_type,
    image,
    jump,
    load_word,
    r_type,
    s_type,
    store_word,
    storing,
    vector,
    wide_load,
    wide_store,
    words,
)
from unicorn import riscv_const

from ringlet.errors import RingletError

ORIGIN = 0x80000000
CORNERS = (0, 1, 2, 31, 32, 0x7FF, 0x800, 0x7FFFFFFF, 0x80000000, 0xFFFFFFFE, 0xFFFFFFFF)
REGISTER_OPERATIONS = [*((funct3, 0) for funct3 in range(8)), (0, 0x20), (5, 0x20)]


@pytest.fixture
def device(tmp_path, monkeypatch):
    with testing.private_device(tmp_path, monkeypatch) as opened:
        yield opened


def random_step(chance, free, base):
    """A few instructions that end where the next step begins."""
    rd, rs1, rs2 = chance.choice(free), chance.randrange(32), chance.randrange(32)
    immediate = chance.choice([chance.randrange(-2048, 2048), chance.choice([-2048, -1, 0, 1, 2047])])
    skipped = [add_immediate(chance.choice(free), rs2, immediate)] * chance.choice([1, 1, 1, 2, 5])
    match chance.randrange(11):
        case 0 | 1:
            return [r_type(0x33, *chance.choice(REGISTER_OPERATIONS), rd, rs1, rs2)]
        case 2:
            return [i_type(0x13, chance.choice([0, 2, 3, 4, 6, 7]), rd, rs1, immediate)]
        case 3:
            return [r_type(0x13, *chance.choice([(1, 0), (5, 0), (5, 0x20)]), rd, rs1, rs2)]
        case 4:
            return [chance.getrandbits(20) << 12 | rd << 7 | chance.choice([0x37, 0x17])]
        case 5:
            funct3 = chance.choice([0, 1, 2, 4, 5])
            return [i_type(0x03, funct3, rd, base, immediate & -(1 << (funct3 & 3)))]
        case 6:
            funct3 = chance.randrange(3)
            return [s_type(0x23, funct3, base, rs2, immediate & -(1 << funct3))]
        case 7:
            return [branch(chance.choice([0, 1, 4, 5, 6, 7]), rs1, rs2, 4 + 4 * len(skipped)), *skipped]
        case 8:
            return [jump(rd, 4 + 4 * len(skipped)), *skipped]
        case 9:
            link, offset = chance.choice(free[1:]), 8 + 4 * len(skipped) + chance.randrange(2)
            return [link << 7 | 0x17, i_type(0x67, 0, chance.choice([rd, link]), link, offset), *skipped]
    return [*constant(rd, chance.choice(CORNERS)), 0x0FF0000F]


def random_program(chance):
    """A loop of random steps, with each result stored. The return address is kept in the stack's first word."""
    base, counter = chance.sample(range(3, 32), 2)
    free = [register for register in range(32) if register not in (base, counter)]
    code = [store_word(1, 2, -4), *constant(base, ORIGIN + 2048), *constant(counter, 3)]
    for register in free[1:]:
        code += constant(register, chance.choice([chance.getrandbits(32), chance.choice(CORNERS)]))
    body = []
    for _ in range(chance.choice([20, 100, 700])):
        step = random_step(chance, free, base)
        body += [*step, store_word(step[0] >> 7 & 31, base, 4 * chance.randrange(-512, 512))]
    body.append(add_immediate(counter, counter, -1))
    if len(body) < 1024:
        body.append(branch(1, counter, 0, -4 * len(body)))
    else:
        body += [branch(0, counter, 0, 8), jump(0, -4 * len(body) - 4)]
    code += [*body, *constant(base, ORIGIN + 4096), *(store_word(each, base, 4 * each) for each in range(32))]
    return [*code, *constant(2, ORIGIN + 65536), load_word(1, 2, -4), RETURN]


@pytest.mark.parametrize("count", [60, pytest.param(2000, marks=pytest.mark.slow)])
def test_random_programs_match_unicorn(device, count):
    for seed in range(count):
        chance = random.Random(seed)
        code, data, address = random_program(chance), chance.randbytes(4096 + 128), chance.randrange(8000)
        emulator = unicorn.Uc(unicorn.UC_ARCH_RISCV, unicorn.UC_MODE_RISCV32)
        for start in (0, ORIGIN):
            emulator.mem_map(start, 65536)
        emulator.mem_write(4 * address, words(code))
        emulator.mem_write(ORIGIN, data)
        emulator.reg_write(riscv_const.UC_RISCV_REG_SP, ORIGIN + 65536)
        emulator.emu_start(4 * address, 4 * (address + len(code) - 1))
        device.load(image(*code), address)
        device.write_words(0, np.frombuffer(data, np.uint32))
        device.run(address)
        assert device.read_words(0, len(data) // 4).tobytes() == emulator.mem_read(ORIGIN, len(data)), seed


COMBINATIONS = (np.bitwise_and, np.bitwise_or, np.bitwise_xor, lambda left, right: ~(left | right))


@pytest.mark.parametrize("backend", testing.BACKENDS)
def test_random_wide_programs_match_numpy(backend, tmp_path, monkeypatch):
    device, chance = testing.private_device(tmp_path, monkeypatch, backend), np.random.default_rng(7)
    registers = np.zeros((32, 512), np.uint8)  # they survive from one batch to the next
    for _ in range(40):
        rows = np.array([vector(chance, chance.choice([0, 1, 48, 128, 128])) for _ in range(ROWS)])
        for row, data in enumerate(rows):
            device.write_row(row, data)
        code, scalars, few = constant(5, ORIGIN), [], chance.choice(32, 5, replace=False)
        for _ in range(80):
            result, carry, left, right = chance.choice(few, 4).tolist()
            kind, operation, row, offset = chance.integers([0, 0, 0, -2048], [7, 4, ROWS, 2048]).tolist()
            combined = COMBINATIONS[operation](registers[left], registers[right])
            if kind == 0:
                code.append(r_type(0x0B, 0, operation, result, left, right))
                registers[result] = combined
            elif kind in (1, 2):
                funct7 = operation | (0x40 if kind == 1 else 0x60)
                code += [r_type(0x0B, 0, funct7, 6, left, right), store_word(6, 5, 4 * len(scalars))]
                scalars.append(int(np.unpackbits(combined).sum() if kind == 1 else combined.any()))
            elif kind == 3:
                code.append(r_type(0x0B, 1, carry << 2, result, left, right))
                registers[result], registers[carry] = (COMBINATIONS[i](*registers[[left, right]]) for i in (2, 0))
            elif kind == 4:
                code += [*constant(7, row - offset), wide_store(left, offset, base=7)]
                rows[row] = registers[left]
            else:
                code += [*constant(7, row - offset), wide_load(result, offset, base=7)]
                registers[result] = rows[row]
        device.load(image(*code, RETURN))
        device.run()
        assert device.read_words(0, len(scalars)).tolist() == scalars
        np.testing.assert_array_equal([device.read_row(row) for row in range(ROWS)], rows)


def test_any_sees_a_bit_in_every_byte_and_x0_stays_zero(device):
    reduce = [r_type(0x0B, 0, 0x61, rd, 1, 1) for rd in (6, 0)]
    device.load(image(*constant(5, ORIGIN), wide_load(1, 0), *reduce, store_word(6, 5, 0), store_word(0, 5, 4), RETURN))
    for index, row in enumerate(np.eye(512, dtype=np.uint8)):
        device.write_row(0, row << index % 8)
        device.run()
        assert device.read_words(0, 2).tolist() == [1, 0]


ILLEGAL = [
    *(0, 0xFFFFFFFF, 0x00004501, 0x0000100F, 0xC0002573, 0x30200073),  # compressed, fence.i, rdcycle, mret
    *(r_type(0x33, funct3, 1, 7, 7, 7) for funct3 in range(8)),  # the M extension
    *(r_type(0x33, 1, 0x20, 7, 7, 7), r_type(0x13, 1, 1, 7, 7, 0), r_type(0x13, 1, 0x20, 7, 7, 0)),
    *(r_type(0x13, 5, 0x21, 7, 7, 0), i_type(0x67, 1, 0, 1, 0), branch(2, 0, 0, 4), branch(3, 0, 0, 4)),
    *(i_type(0x03, funct3, 7, 5, 0) for funct3 in (3, 6, 7)),
    *(s_type(0x23, funct3, 5, 0, 0) for funct3 in range(3, 8)),
    *(r_type(0x0B, funct3, 0, 1, 0, 0) for funct3 in (2, 3, 5, 7)),
    *(r_type(0x0B, 0, funct7, 1, 1, 1) for funct7 in range(128) if funct7 & 12 or funct7 >> 4 not in (0, 4, 6)),
    *(r_type(0x0B, 1, funct7, 1, 1, 1) for funct7 in (1, 2, 3)),
]
FAULTS = [
    *((word, f"illegal instruction 0x{word:08x}") for word in ILLEGAL),
    (0x00000073, "ecall or ebreak"),
    (0x00100073, "ecall or ebreak"),
    (load_word(7, 0, 0), "cannot load from 0x00000000"),
    (load_word(0, 5, -4), "cannot load from 0x7ffffffc"),
    (load_word(7, 5, 2), "cannot load from 0x80000002"),
    (i_type(0x03, 1, 7, 5, 1), "cannot load from 0x80000001"),
    (i_type(0x03, 0, 7, 2, 0), "cannot load from 0x80010000"),
    (store_word(0, 0, 0), "cannot store to 0x00000000"),
    (store_word(0, 5, 1), "cannot store to 0x80000001"),
    (s_type(0x23, 0, 2, 0, 0), "cannot store to 0x80010000"),
    (wide_load(1, ROWS), "no row 32"),
    (wide_store(1, ROWS), "no row 32"),
    (wide_store(1, -1), "no row 4294967295"),
    (jump(0, 2), "goes on to 0x00000016"),
    (branch(0, 0, 0, -24), "goes on to 0xfffffffc"),
    (jump(0, 65536 - 20), "goes on to 0x00010000"),
    (i_type(0x67, 0, 0, 5, 0), "goes on to 0x80000000"),
    (testing.LOOP_FOR_EVER, "instruction limit"),
]


@pytest.mark.parametrize("backend", testing.BACKENDS)
def test_faults_end_the_batch_and_keep_earlier_stores(backend, tmp_path, monkeypatch):
    device = testing.private_device(tmp_path, monkeypatch, backend, instruction_limit=100_000)
    for number, (word, cause) in enumerate(FAULTS, 1):
        device.load(image(*storing(number), word, store_word(0, 5, 0), RETURN))
        with pytest.raises(RingletError, match=f"at IMEM word 5: .*{cause}"):
            device.run()
        assert device.read_words(0) == number and device.done()


def test_running_off_the_end_of_imem_is_a_fault(device):
    device.load(image(add_immediate(0, 0, 0)), IMEM_WORDS - 1)
    with pytest.raises(RingletError, match="goes on to 0x00010000"):
        device.run(IMEM_WORDS - 1)


def test_the_instruction_limit_is_exact_and_per_batch(tmp_path, monkeypatch):
    device = testing.private_device(tmp_path, monkeypatch, instruction_limit=2 * 50_000 + 6)
    device.load(image(*testing.counting(50_000)))
    device.run()
    device.run()
    device.load(image(add_immediate(0, 0, 0), *testing.counting(50_000)))
    with pytest.raises(RingletError, match="instruction limit"):
        device.run()


@pytest.mark.slow
def test_a_runaway_kernel_ends_by_default(device):
    device.load(image(testing.LOOP_FOR_EVER))
    with pytest.raises(RingletError, match="instruction limit"):
        device.run(timeout=90)


def test_dense_stores_fault_on_request(tmp_path, monkeypatch):
    device, chance = testing.private_device(tmp_path, monkeypatch, dense_store="fault"), np.random.default_rng(8)
    device.load(image(wide_load(1, 0), wide_store(1, 1), RETURN))
    device.write_row(0, sparse := vector(chance, 48))
    device.run()
    device.write_row(0, vector(chance, 49))
    with pytest.raises(RingletError, match="more than 48 non-zero lanes"):
        device.run()
    np.testing.assert_array_equal(device.read_row(1), sparse)
