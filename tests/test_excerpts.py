"""Bounded output keeps its two ends, whatever the chunks."""

import random

from app_server.excerpts import Capture


def test_head_and_tail_are_exact_for_any_chunking():
    generator = random.Random(1)
    for _ in range(2000):
        chunks = [
            "".join(generator.choices("ab\né€😀", k=generator.randint(0, 12)))
            for _ in range(generator.randint(0, 6))
        ]
        kept, shown = (2 * generator.randint(0, 40) for _ in range(2))
        capture, whole = Capture(kept), "".join(chunks)
        for chunk in chunks:
            capture.add(chunk, len(chunk.encode()))
        data, half = whole.encode(), min(kept, shown) // 2
        if len(data) > 2 * half:
            note = f"\n[... middle of the output left out; {len(data)} bytes in all ...]\n"
            whole = data[:half].decode(errors="ignore") + note
            whole += data[len(data) - half :].decode(errors="ignore")
        assert capture.text(shown) == whole
