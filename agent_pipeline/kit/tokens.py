"""An estimate of tokens that needs no vendor's tokenizer."""


def estimate_tokens(text: str) -> int:
    """Three bytes a token, which errs on the safe side for prose in most scripts."""
    return (len(text.encode(errors="replace")) + 2) // 3
