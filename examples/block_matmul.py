"""Block matrix multiplication, written with families of variables: C[i, j] is the sum of A[i, k] B[k, j] over k.

python block_matmul.py A.npy B.npy C.npy
"""

import sys

import numpy as np

import ringlet

BLOCKS = 2  # along each side

multiply = ringlet.fragment("""
    fragment multiply(a: f32[M, K], b: f32[K, N]) -> (c: f32[M, N]) {
        c[m, n] = sum(k < K, a[m, k] * b[k, n])
    }""")
accumulate = ringlet.fragment("""
    fragment accumulate(before: f32[M, N], a: f32[M, K], b: f32[K, N]) -> (c: f32[M, N]) {
        c[m, n] = before[m, n] + sum(k < K, a[m, k] * b[k, n])
    }""")

model = ringlet.Model()  # C[i, j, k] is the sum up to k
every_block = {"i": BLOCKS, "j": BLOCKS}
model.add(multiply, ["A[i, 0]", "B[0, j]"], ["C[i, j, 0]"], each=every_block)
model.add(
    accumulate, ["C[i, j, k - 1]", "A[i, k]", "B[k, j]"], ["C[i, j, k]"], each=every_block | {"k": range(1, BLOCKS)}
)


def blocks(name: str, matrix: np.ndarray) -> dict[str, np.ndarray]:
    rows = [np.array_split(row, BLOCKS, axis=1) for row in np.array_split(matrix, BLOCKS)]
    return {f"{name}[{i}, {j}]": block for i, row in enumerate(rows) for j, block in enumerate(row)}


if __name__ == "__main__":
    a_file, b_file, c_file = sys.argv[1:]
    results = ringlet.compile(model).run(blocks("A", np.load(a_file)) | blocks("B", np.load(b_file)))
    np.save(c_file, np.block([[results[f"C[{i}, {j}, {BLOCKS - 1}]"] for j in range(BLOCKS)] for i in range(BLOCKS)]))
