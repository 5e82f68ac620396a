"""Consolidation when the model refuses to read a message."""

from tests.support.model import ErrorResponse


def test_refusal_is_reported_at_once_and_the_messages_are_not_sent_again(harken, model):
    harken.configure('[memory]\nembedding = "none"\nquiet = "0s"\n')
    refusal = ErrorResponse(400, "Flagged", code="content_policy_violation")
    model.script = lambda request: refusal if request.has_answer_field("facts") else "Noted."
    harken.start().ask("I keep bees on the roof of my office.")
    assert "[memory]" in harken.wait_for_notice("consolidation", "health")["body"]
    assert sum(request.has_answer_field("facts") for request in model.requests) == 1
    assert harken.execute_sql("SELECT text FROM memories WHERE unread", database=harken.home.memory) == []
