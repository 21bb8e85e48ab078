"""Models that write their answer or choose an option: their prompts, their replies, and how sure they are."""
