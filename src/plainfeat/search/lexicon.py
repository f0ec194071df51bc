"""What ordinary English column names say about a column's kind."""

from plainfeat.definitions.columns import Kind
from plainfeat.definitions.words import name_words, singular


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_ID_WORDS = _words("id uuid guid key ref code no nr number zip zipcode postcode sku isbn phone iban pid")
# A column called just this, if it repeats, names one of them.
THINGS = _words(
    "customer client user account member patient person player driver employee student card merchant vendor "
    "supplier seller buyer store shop product item ad campaign device sensor machine session order invoice "
    "transaction ticket entity subject site station vehicle team company index"
)
_COUNTING_STARTS = _words("n num no nr number count cnt")
PRICE_WORDS = _words("price rate tariff fare cost")
QUANTITY_WORDS = _words("quantity qty unit volume night hour")
MONEY_WORDS = _words(
    "amount amt price cost revenue sale spend spending income salary wage debt loan credit payment pay paid bill "
    "fee charge value val profit balance limit budget expense saving rent tax refund discount tip usd eur gbp fare"
)
LENGTH_WORDS = _words("length width height depth thickness diameter radius")
LATITUDE_WORDS = _words("lat latitude")
LONGITUDE_WORDS = _words("lon lng long longitude")
# Their values wrap around, so an average of them means nothing.
CIRCULAR_WORDS = _words("dir direction heading bearing")

# The first kind with a word in the name wins: "average amount" is a level, and "order count" a count.
_KIND_WORDS = (
    (Kind.SHARE, _words("share pct percent percentage ratio fraction proportion probability prob")),
    (Kind.LEVEL, _words("avg average mean median min max per rate index")),
    (Kind.COORDINATE, LATITUDE_WORDS | LONGITUDE_WORDS - {"long"}),
    (Kind.CATEGORY, _words("type category class group segment region channel colour color gender sex method")),
    (Kind.COUNT, _words("count cnt quantity qty quant")),
    (
        Kind.LEVEL,
        CIRCULAR_WORDS
        | _words(
            "price rating score rank position pos grade level year month weekday age temp temperature pressure "
            "humidity humid speed velocity frequency density balance stock altitude alt elevation round stage "
            "star height limit fastest slowest best status"
        ),
    ),
    (Kind.DURATION, _words("duration minute second hour day delay millisecond ms sec tenure")),
    (Kind.AMOUNT, MONEY_WORDS | LENGTH_WORDS | _words("total sum distance weight mass volume area sf sqft point size")),
    (Kind.COUNT, _words("unit visit click view item room bedroom household population people child win")),
    (Kind.LEVEL, _words("time")),
)


def stems(name: str) -> list[str]:
    """The name's words in the singular, without digits at their ends."""
    return [singular(stem) for word in name_words(name) if (stem := word.strip("0123456789"))]


def names_an_id(name: str) -> bool:
    """
    >>> [names_an_id(name) for name in ("CustomerID", "InvoiceNo", "number_of_rooms", "customer", "paid")]
    [True, True, False, True, False]
    """
    words = name_words(name)
    if not words:
        return True
    return words[-1] in _ID_WORDS or words[0] == "id" or " ".join(words) in THINGS or words[0] == "unnamed:"


def kind_by_name(name: str) -> Kind | None:
    words = stems(name)
    if len(words) > 1 and words[0] in _COUNTING_STARTS:
        return Kind.COUNT
    return next((kind for kind, telling in _KIND_WORDS if telling.intersection(words)), None)
