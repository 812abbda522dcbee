from wordstats import Index, distance, most_common, suggest, words


def test_words_are_split_at_anything_but_letters_and_digits():
    assert words("Café no.9, snake_case!") == ["café", "no", "9", "snake", "case"]
    assert words(" ... ") == []


def test_ties_are_ranked_alphabetically():
    assert most_common(["b", "c", "a", "c", "a", "b", "c"], 2) == [("c", 3), ("a", 2)]


def test_distance_counts_edits():
    assert distance("kitten", "sitting") == 3
    assert distance("", "abc") == 3


def test_suggestions_come_nearest_first():
    known = ["cart", "bat", "cat", "carts", "dog", "catalogue"]
    assert suggest("cat", known) == ["cat", "bat", "cart", "carts"]


def test_search_needs_every_word():
    index = Index(["red fish", "blue fish", "red and blue"])
    assert index.search("Blue, red") == [2]
    assert index.search("fish") == [0, 1]
    assert index.search("green fish") == index.search("") == []


def test_an_index_survives_being_saved(documents, record_metric):
    index = Index(documents)
    saved = index.dumps()
    record_metric("index_bytes", len(saved))
    assert Index.loads(saved).search(documents[7]) == index.search(documents[7]) != []
