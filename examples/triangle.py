"""What is known about a triangle, asked three questions. Each answer is planned, and only that plan runs.

python triangle.py
ringlet explain triangle.py:model --input a --input b --input gamma --output area --graph plan.svg
"""

import math

import ringlet

model = ringlet.Model()
sides, angles = ["a", "b", "c"], ["alpha", "beta", "gamma"]  # each angle is opposite its side, in radians
for turn in range(3):
    a, b, c = sides[turn:] + sides[:turn]
    alpha, beta, gamma = angles[turn:] + angles[:turn]
    model.add(lambda x, y: math.pi - x - y, [alpha, beta], [gamma], 1, f"{gamma} by the sum of angles")
    model.add(
        lambda x, y, z: math.sqrt(x * x + y * y - 2 * x * y * math.cos(z)), [a, b, gamma], [c], 4, f"{c} by cosines"
    )
    model.add(
        lambda x, y, z: math.acos((x * x + y * y - z * z) / (2 * x * y)), [a, b, c], [gamma], 5, f"{gamma} by cosines"
    )
    model.add(lambda x, y, z: x * math.sin(z) / math.sin(y), [a, alpha, beta], [b], 3, f"{b} by sines")
    model.add(lambda x, y, z: x * y * math.sin(z) / 2, [a, b, gamma], ["area"], 2, f"area from {gamma}")
model.add(lambda x, y, z: x + y + z, sides, ["perimeter"], 1, "perimeter")
model.add(lambda area, perimeter: 2 * area / perimeter, ["area", "perimeter"], ["inradius"], 1, "inradius")


def ask(wanted: str, **given: float) -> None:
    steps = [operation.name for operation in model.plan(list(given), [wanted]).operations]
    answer = ringlet.compile(model, list(given), [wanted]).run(given)[wanted]
    print(f"{wanted} = {answer:.4f}: {', then '.join(steps)}")


if __name__ == "__main__":
    ask("area", a=3, b=4, gamma=math.pi / 2)
    ask("inradius", a=3, b=4, c=5)
    ask("perimeter", a=2, beta=math.pi / 3, gamma=math.pi / 3)
