from wordstats import Index, most_common, suggest, words


def test_words(benchmark, documents):
    assert len(benchmark(words, " ".join(documents[:50]))) == 600


def test_most_common(benchmark, documents):
    assert len(benchmark(most_common, words(" ".join(documents[:50])), 10)) == 10


def test_suggest(benchmark, vocabulary):
    assert benchmark(suggest, vocabulary[0] + "x", vocabulary)[0] == vocabulary[0]


def test_search(benchmark, documents, vocabulary):
    assert benchmark(Index(documents).search, " ".join(vocabulary[:3]))
