"""What an install asks of the API server."""

from testkit.sample import config


def test_a_first_revision_names_its_author_without_reading_the_operand(operator, publish, create_operand, namespace):
    hello = create_operand(publish(config()))
    hello.wait()

    assert hello.status()["history"][0]["changedBy"]
    calls = [(request.verb, request.resource) for request in operator.requests(namespace)]
    assert ("patch", "configmaps") in calls
    assert ("get", "operands") not in calls
