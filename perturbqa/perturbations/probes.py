"""Every record's key holds what its perturbations do to these examples. Editing them makes all stored runs stale."""

from perturbqa.data.example import Example

PROBES = (
    Example(
        "probe1",
        "Who didn't sign the U.S. treaty in May?",
        "Dr. Ana Ruiz (born 1950) won 24–10 in the US, earning $1,250.5 or 3% more. She said: \"It's a well-known "
        "trick!\" Her rival, Tom Okafor, didn't sign it in May. Was that wise? Nobody at R&D knows",
        ("Tom Okafor",),
        ((123, 133),),
    ),
    Example(
        "probe2",
        "when did the town 's bridge open",
        "The town 's bridge , a long - running project , opened in 1931 . It cost `` too much '' ( they said ) .",
        ("in 1931 .",),
        ((55, 64),),
    ),
    Example("probe3", "Where is the café?", "The naïve café is in Zürich.", ("Zürich",), ((21, 27),)),
    Example(
        "probe4",
        "How many of them could not be moved, and why?",
        "During the flood, seven of these boats were lost because no one had tied them up.\n\nTwo others, which "
        "were very heavy, could not be moved; both remain there. After that winter, each owner would pay for a "
        "rope. They have done so ever since.",
        ("Two", "Two others"),
        ((83, 86), (83, 93)),
    ),
)
# The natural perturbations need questions with names and numbers.
NATURAL_PROBES = (
    *PROBES,
    Example("probe5", "What did Ana Ruiz's firm sell in 1990?", "Ana Ruiz sold rope in 1990. It rained.", ("rope",)),
    Example("probe6", "Who led NASA to Mars in 2004?", "Eve led NASA to Mars in 2004. Eve left. Why?", ("Eve",)),
    Example("probe7", "Did Tom Okafor or Li Wei leave Oslo for Lima in 1871 or 1902?", "Li Wei left. Yes.", ("Yes",)),
)
