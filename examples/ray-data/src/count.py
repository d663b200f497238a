"""Counts words with Ray Data."""

import ray

LINES = ["the quick brown fox", "jumps over the lazy dog"] * 500

words = ray.data.from_items([{"line": line} for line in LINES], override_num_blocks=4).flat_map(
    lambda row: [{"word": word} for word in row["line"].split()]
)
print("the word 'the' occurs", words.filter(lambda row: row["word"] == "the").count(), "times")
