"""Seeded ways to damage a file."""

import random


def cuts(content, count=40):
    ends = random.Random(0).sample(range(len(content)), count)
    return [content[:end] for end in (0, *ends, len(content) - 2)]


def flipped(content, at, bit):
    return content[:at] + bytes([content[at] ^ 1 << bit]) + content[at + 1 :]


def flips(content, count=200):
    draw = random.Random(0)
    return [flipped(content, draw.randrange(len(content)), draw.randrange(8)) for _ in range(count)]
