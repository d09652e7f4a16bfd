"""Texts before any network sees them: cleaning, language, words and n-grams."""
