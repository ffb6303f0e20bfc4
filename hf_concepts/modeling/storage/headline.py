"""The headline scores, as tables, pages and cards show them."""

# A title, a format and a meaning for each. Those of concepts that are read from spans lead, where there are any.
LISTED_TITLE, STATE_TITLE = "The concepts listed", "Their estimate in the sentence state, by the paper's scores"
LISTED = {
    "span_effect": ("Effect", ".3f", "Mean fall in probability or score when a text's leading concept is deleted"),
    "span_flip_rate": ("Decisions changed", ".1%", "Texts that lose their class when their leading concept is deleted"),
    "span_coverage": ("Texts explained", ".1%", "Texts with a concept that is measured to raise their class"),
}
ADDED = {  # measured only where spans are whole clauses
    "span_added_effect": ("Effect when added", ".3f", "Mean rise when its span is added to a text of another class"),
    "span_added_flip_rate": ("Decisions changed when added", ".1%", "Texts of another class that then gain its class"),
}
HEADLINE = {
    "recovery_accuracy": ("Recovery accuracy", ".1%", "Decisions kept when the state is rebuilt from the concepts"),
    "flip_rate": ("Flip rate", ".1%", "Decisions that change when an active concept leaves the rebuilt state"),
    "live_flip_rate": ("Live flip rate", ".1%", "Decisions that change when an active concept leaves the real state"),
    "conceptsim": ("ConceptSim", ".3f", "Mean cosine between the sentence embeddings of a concept's texts"),
    "std_conceptsim": ("Std ConceptSim", ".3f", "Its distance from that of any two texts, in standard deviations"),
    "activation_rate": ("Activation rate", ".1%", "Texts on which a concept is active, on average"),
    "concepts_per_text": ("Concepts per text", ".3f", "Concepts active on a text, on average"),
    "variance_explained": ("Variance explained", ".3f", "How much of the state the concepts rebuild"),
    "coverage": ("Coverage", ".1%", "Texts on which at least one concept is strong"),
}
DOUBTS = {  # what each of a concept's flags means
    "incoherent": "the name fits only some of its phrases, so read the examples",
    "hard to detect": "it was often missed or mistaken in texts set aside to check it",
    "unstable": "another run may group its phrases differently",
}


def formatted(name: str, value: float | None) -> str:
    """A headline score as text."""
    return "n/a" if value is None else format(value, "z" + (HEADLINE | LISTED | ADDED)[name][1])
