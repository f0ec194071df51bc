"""The additive model: its terms, fitting, scores and explanations."""
