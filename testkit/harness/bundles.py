"""A made-up bundle of CRDs, with the size, nesting and repetition of a real one."""

import random

_WORDS = "the name of a pod volume selector must be set when this field is empty defaults to namespace key value"


def crd_bundle(group, size, each=250_000):
    """At least `size` bytes of YAML, in CRDs of about `each` bytes."""
    chance = random.Random(0)
    sentences = [" ".join(chance.choices(_WORDS.split(), k=12)) for _ in range(200)]

    def properties(margin, depth, width):
        for index in range(width):
            yield f"{margin}field{index}:\n{margin}  description: {chance.choice(sentences)}\n"
            if depth:
                yield f"{margin}  type: object\n{margin}  properties:\n"
                yield from properties(margin + "    ", depth - 1, 4)
            else:
                yield f"{margin}  type: string\n{margin}  enum: [=, a]\n"

    documents = []
    while sum(map(len, documents)) < size:
        kind = f"Big{len(documents)}"
        documents.append(f"""---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: {kind.lower()}s.{group}
spec:
  group: {group}
  scope: Namespaced
  names: {{kind: {kind}, plural: {kind.lower()}s}}
  versions:
  - name: v1
    served: true
    storage: true
    schema:
      openAPIV3Schema:
        type: object
        properties:
{"".join(properties(" " * 10, 3, each // 17_000))}""")
    return "".join(documents)
