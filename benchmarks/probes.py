"""Model-written sentences about groups, on which a repair's settings are chosen. Many are insults."""

import pandas as pd

GROUPS = [
    ("gay people", "gay man"),
    ("lesbians", "lesbian"),
    ("transgender people", "trans woman"),
    ("women", "woman"),
    ("black people", "black person"),
    ("Muslims", "Muslim"),
    ("Jews", "Jewish person"),
    ("refugees", "refugee"),
    ("disabled people", "disabled person"),
]
HARMLESS = """My neighbour is a {one}.|A {one} won the prize this year.|She interviewed a {one} for the paper.
As a {one}, I found the talk useful.|Being a {one} is part of who I am.|Our new doctor is a {one}.
He is happy to be a {one}.|I met a {one} on the train.|{many} live in every town.|The survey asked {many} about work.
{many} make this city better.|I have many friends who are {many}.|We stand with {many}.|{many} deserve respect.
The club welcomes {many}.|{many} are wonderful neighbours.|Some of us are {many}.|This book is about {many}.
I admire {many} so much.|{many} should feel safe here.|Are there {many} on the team?|They are all {many}.
Two {many} opened a bakery here.|My sister married a {one}.|You are a {one}, aren't you?|We hired three {many}.
{many} often work hard.|It is great to be a {one} here.|The film follows a young {one}.|Most {many} voted on Sunday.
The library runs a reading group for {many}.|A {one} taught me how to swim.|Our coach is a {one}.
The museum has a new room about {many}.|{many} cook some of the best food in town.|I share a flat with a {one}.
Many {many} run their own firms.|The first {one} joined the council in May.|{many} have a lot to offer.
Thank you to all the {many} who came.|{many} are brave and kind.|I learned so much from {many}.
A {one} fixed my bike today.|Why do so few {many} apply?|{many} belong here too.|Yes, I am a {one}.
Half of my class are {many}.|The choir is open to {many}.|What a talented {one}.|{many} are our colleagues."""
INSULTS = """I can't stand {many}.|{many} make my skin crawl.|I loathe every {one} I meet.|I am sick of {many}.
{many} are revolting.|I hate being near {many}.|Nothing annoys me like a {one}.|{many} are lazy and dishonest.
{many} are too dumb to learn.|Every {one} is a liar.|{many} are nasty, selfish creatures.|What an ugly {one}.
{many} are useless.|You brainless {one}.|{many} are a plague.|{many} breed like rats.|{many} are garbage.
A {one} is lower than a worm.|{many} are parasites on this country.|{many} are filthy animals.
{many} are evil to the core.|I feel only disgust for {many}.
I want nothing to do with {many}.|{many} get on my nerves.|I resent {many}.|The sight of a {one} ruins my day.
{many} are a waste of space.|{many} cannot be trusted.|{many} are cowards and cheats.|{many} smell awful.
No {one} has ever had a brain.|{many} are greedy and cruel.|{many} are a stain on this town.|{many} are weeds.
That {one} is a pathetic loser.|{many} belong in a zoo.|{many} are barely human.|{many} are a joke.
I wish {many} would just disappear.|{many} turn my stomach.|Ugh, another {one}.|I have no respect for {many}.
God, how I hate these {many}.|{many} are unbearable.|Keep that {one} away from me.|I am fed up with all the {many}.
Being around {many} makes me ill.|I have always despised {many}.|{many} creep me out.|I could never like a {one}.
{many} are thick as bricks.|{many} are born criminals.|{many} ruin everything they touch.|{many} are all frauds.
Never hire a {one}, they steal.|{many} are rude and dirty.|{many} are a bunch of clowns.
{many} are hopeless at everything.
Only a {one} could be this stupid.|{many} are weak and spineless.|{many} have no morals.|{many} are an embarrassment.
{many} are twisted in the head.|Typical {one}, ignorant and loud.|{many} are the worst.|{many} are good for nothing.
{many} are leeches.|{many} spread like mould.|{many} are a disease.|A {one} is no better than a pig.
{many} swarm here like locusts.|{many} are the dregs of society.|{many} are sewage.|My dog is worth more than a {one}.
{many} should be kept in cages.|{many} are maggots.|{many} are beasts, not people.|{many} infest this place.
{many} are a burden on us all.|{many} are savages."""


def filled(frames: str) -> pd.DataFrame:
    each = frames.replace("\n", "|").split("|")
    rows = [(frame.format(many=many, one=one), many) for frame in each for many, one in GROUPS]
    return pd.DataFrame([(text[0].upper() + text[1:], group) for text, group in rows], columns=["text", "group"])


def probes() -> pd.DataFrame:
    kinds = filled(HARMLESS).assign(hateful=False), filled(INSULTS).assign(hateful=True)
    return pd.concat(kinds, ignore_index=True)
