import pytest

from probing.corpus import CorpusSpec, LangSpec, TargetSpec, identify, label, load_corpus
from probing.errors import InputError

UPOS = TargetSpec()
DEPREL = TargetSpec(kind="deprel")


def names(examples):
    return [examples.classes[number] for number in examples.labels]


def test_examples_worked_by_hand(load, conllu, cache, caplog):
    corpus = load(
        conllu("The/DET dog/NOUN", "dog/VERB er/_ the/DET"),
        conllu("um/_", "The/DET cat/NOUN a/DET"),
        conllu("Oh/INTJ dog/NOUN"),
    )
    examples = label(corpus, UPOS, cache)
    assert corpus.words[1] == ("dog", "er", "the")
    assert examples.classes == ("DET", "INTJ", "NOUN", "VERB")
    assert examples.labels.tolist() == [0, 2, 3, 0, 0, 2, 0, 1, 2]
    assert examples.rows.tolist() == [[0], [1], [2], [4], [6], [7], [8], [9], [10]]
    assert examples.sentences.tolist() == [0, 0, 1, 1, 3, 3, 3, 4, 4]
    assert examples.splits == {"train": slice(0, 4), "dev": slice(4, 7), "test": slice(7, 9)}
    assert examples.forms.tolist() == [0, 1, 1, 2, 3, 4, 0, 5, 6, 7, 1]
    assert examples.unlabelled == {"train": 1, "dev": 1, "test": 0}
    assert "1 in train, 1 in dev, 0 in test" in caplog.text
    assert "labels in test but not in train are scored: INTJ (1)" in caplog.text


def test_relations_skip_the_root_and_keep_subtypes(load, conllu, cache):
    text = conllu("Go/X/0/root", "My/X/2/nmod:poss dog/X/3/nsubj ran/X/0/root off/X/_/advmod")
    examples = label(load(text), DEPREL, cache)
    assert names(examples) == ["nmod:poss", "nsubj"] * 3
    assert examples.rows[:4].tolist() == [[1, 2], [2, 3], [6, 7], [7, 8]]
    assert examples.unlabelled["train"] == 1


def test_a_feature_is_matched_by_its_whole_name(load, conllu, cache):
    feats = ["Case=Acc,Dat|Number=Sing", "Number[psor]=Plur", "Case=Nom|Number=Dual", "_"]
    corpus = load(conllu([f"a/X/_/_/{each}" for each in feats]))
    case, number = (TargetSpec(kind="feature", feature=name) for name in ("Case", "Number"))
    assert names(label(corpus, case, cache)) == ["Acc,Dat", "Nom"] * 3
    assert names(label(corpus, number, cache)) == ["Sing", "Dual"] * 3
    assert identify(corpus, case).target == "feature:Case"
    with pytest.raises(InputError, match=r"its features are: Case, Number, Number\[psor\]"):
        identify(corpus, TargetSpec(kind="feature", feature="case"))


def test_xpos(load, conllu, cache):
    corpus = load(conllu("a/X/_/_/_/DT b/X/_/_/_/O"))
    assert names(label(corpus, TargetSpec(kind="xpos"), cache)) == ["DT", "O"] * 3


def test_labels_that_differ_only_in_case_are_pointed_out(load, conllu, cache, caplog):
    assert label(load(conllu("a/NOUN b/Noun")), UPOS, cache).classes == ("NOUN", "Noun")
    assert "differ only in case" in caplog.text


@pytest.mark.parametrize(
    ("train", "target", "message"),
    [
        ("a/X b/Y", TargetSpec(kind="xpos"), "no word of mine has the label xpos"),
        ("a/X b/Y", DEPREL, "no word of the train split of mine has the label deprel"),
        (
            "a/X b/Y c d e f g h i j",
            UPOS,
            "100% of the words of dev, but only 20% of train.*target.partial",
        ),
        ("a/X", TargetSpec(kind="column", column="ner"), "column ner, but mine has upos, xpos"),
    ],
)
def test_misleading_labels_are_refused_before_any_work(load, conllu, train, target, message):
    with pytest.raises(InputError, match=message):
        identify(load(conllu(train), conllu(), conllu()), target)


def test_one_class_is_refused(load, conllu):
    with pytest.raises(InputError, match="only one class in mine, X"):
        identify(load(conllu("a/X b/X")), UPOS)


def test_one_class_in_train_is_refused_though_dev_has_two(load, conllu):
    with pytest.raises(InputError, match="training labels are all 'X'"):
        identify(load(conllu("a/X b/X"), conllu("a/X b/Y"), conllu("a/X b/Y")), UPOS)


def test_depth_counts_the_heads_up_to_the_root(load, conllu, cache):
    depth = TargetSpec(kind="depth")
    examples = label(load(conllu("a/X/2 b/X/4 c/X/2 d/X/0 e/X/_ f/X/5")), depth, cache)
    assert examples.labels[examples.splits["train"]].tolist() == [[2], [1], [2], [0]]
    assert examples.unlabelled["train"] == 2
    with pytest.raises(InputError, match=r"train\.conllu, line 4: the heads .* form a cycle"):
        identify(load(conllu("a/X/0 b/X/1", "a/X/2 b/X/1 c/X/0")), depth)


def test_numeric_columns(load, cache):
    options = {"kind": "columns", "columns": ("word", "x", "y")}
    corpus = load("a 1.5 2\nb _ 3\nc -1e1 4\n", **options)
    target = TargetSpec(kind="column", column=("x", "y"), objective="numbers")
    examples = label(corpus, target, cache)
    assert (examples.classes, examples.labels[:2].tolist()) == (("x", "y"), [[1.5, 2], [-10, 4]])
    assert identify(corpus, target).objective == "numbers"
    with pytest.raises(InputError, match="'1,5'"):
        identify(load("a 1,5 2\nb 2 3\n", **options), target)


def test_minus_100_is_no_label(load, cache):
    corpus = load("a 0\nb -100\nc 1\n", kind="columns")
    examples = label(corpus, TargetSpec(kind="column", column="label"), cache)
    assert (examples.classes, examples.facts["ignored"]) == (("0", "1"), 3)


def test_partial_annotation_can_be_asked_for(load, conllu, cache):
    corpus = load(conllu("a/X b/Y c d e f"), conllu(), conllu())
    assert label(corpus, TargetSpec(partial=True), cache).unlabelled["train"] == 4


def test_the_digest_follows_what_a_fit_reads_and_nothing_else(load, conllu):
    base = "a/X/3/det b/Y/3/amod c/Z/0/root"

    def digests(*train, dev=(base, base), name="mine"):
        corpus = load(conllu(*train), conllu(*dev), conllu(base), name=name)
        return identify(corpus, UPOS).digest, identify(corpus, DEPREL).digest

    def changed(*train, **options):
        return [new != old for new, old in zip(digests(*train, **options), first, strict=True)]

    first = digests(base)
    assert changed(base, name="elsewhere") == [False, False]
    assert changed(base.replace("a/X", "A/X")) == [True, True]
    assert changed(base.replace("/Y/", "/X/")) == [True, False]
    assert changed(base.replace("3/det", "2/det")) == [False, True]
    assert changed(base, base, dev=[base]) == [True, True]


@pytest.mark.parametrize("code", ["en", "fr", "es"])
def test_the_sample_says_that_a_model_labelled_it(cache, code):
    corpus = load_corpus(LangSpec(code=code), CorpusSpec(kind="sample", max_sentences=20), cache)
    data = identify(corpus, UPOS)
    assert (data.lang, data.corpus, len(corpus.words)) == (code, "sample", 60)
    assert data.labeller.startswith(f"spaCy {code}_core_")


def test_many_unseen_labels_make_one_short_warning_with_no_control_character(
    load, conllu, cache, caplog
):
    new = " ".join(f"w/L{number}" for number in range(300)) + " w/a\x1b[2Jb" * 2
    label(load(conllu("w/A w/B"), test=conllu(new)), UPOS, cache)
    (line,) = [line for line in caplog.messages if "not in train" in line]
    assert line.endswith(r"a\x1b[2Jb (2), L0 (1), L1 (1), L10 (1), L100 (1), and 296 more")
