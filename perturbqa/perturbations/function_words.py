"""English function words, by word class. The paper gives no list; this one is ours."""

import unicodedata

WORD_CLASSES = {
    "articles": "a an the",
    "demonstratives": "this that these those",
    # Not "many" and "much": the Penn Treebank tags them as adjectives, and "how many" would vanish altogether.
    "quantifiers": "all another any both each either enough every few less more most neither no none other "
    "others several some such",
    "personal pronouns": "i me we us you he him she her it they them",
    "possessives": "my mine our ours your yours his hers its their theirs",
    "reflexives": "myself ourselves yourself yourselves himself herself itself themselves oneself",
    "indefinite pronouns": "anybody anyone anything everybody everyone everything nobody nothing somebody someone "
    "something",
    "wh-words": "how what whatever when whenever where whereby wherever which whichever who whoever whom whose why",
    "prepositions": "aboard about above across after against along alongside amid among amongst around as at atop "
    "before behind below beneath beside besides between beyond by despite down during except for from in inside into "
    "near of off on onto out outside over per since through throughout till to toward towards under underneath unlike "
    "until up upon versus via with within without",
    "conjunctions": "although and because but if nor once or so than though unless whereas whether while whilst yet",
    "auxiliaries": "am are be been being did do does had has have having is was were",
    "modals": "can cannot could may might must ought shall should will would",
    "particles and pro-forms": "also here not then there too very",
    "contractions": "aren't can't couldn't didn't doesn't don't hadn't hasn't haven't isn't mustn't shouldn't wasn't "
    "weren't won't wouldn't i'd i'll i'm i've we'd we'll we're we've you'd you'll you're you've he'd he'll he's she'd "
    "she'll she's it'll it's they'd they'll they're they've that's there's here's what's where's who's",
}

FUNCTION_WORDS = frozenset(word for words in WORD_CLASSES.values() for word in words.split())


def normalized(word: str) -> str:
    """The form in which a word is looked up: composed, in lower case, and with a straight apostrophe."""
    return unicodedata.normalize("NFC", word).lower().replace("’", "'")
