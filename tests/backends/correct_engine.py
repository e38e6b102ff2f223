"""A correct engine, over the correct backend."""

from types import SimpleNamespace

from correct import Grammar, Matcher

from conformance.kinds.engine.case import END_THINK


class Engine:
    def __init__(self, scenario, model):
        self.scenario, self.model = scenario, model
        self.vocabulary = Matcher.load(
            *(scenario[k] for k in ("tokenizer", "size", "eos", "stop_ids"))
        )
        self.requests = [
            SimpleNamespace(**each, number=number, tokens=[], reply={"finish": None})
            for number, each in enumerate(scenario["requests"])
        ]

    def serve(self):
        running = [request for request in self.requests if self.admit(request)]
        step = 0
        while running:
            for request in running[:1] if self.scenario["in_turn"] else running:
                if request.cancel_at == step:
                    self.cancel(request)
                else:
                    self.step(request)
            running, step = [each for each in running if not each.reply["finish"]], step + 1
        return [{"tokens": r.tokens, "text": self.text(r), **r.reply} for r in self.requests]

    def admit(self, request):
        request.stops = [*self.scenario["stop_ids"], *request.stop_ids]
        try:
            if min(request.stops) < 256:
                raise ValueError("a byte cannot be a stop id")
            request.grammar = request.constraint and self.compile(request)
        except (ValueError, RecursionError) as error:
            request.reply.update(finish="refused", error=f"ValueError: {error}")
        return not request.reply["finish"]

    def compile(self, request):
        return Grammar(Matcher, self.vocabulary, *request.constraint)

    def cancel(self, request):
        request.reply.update(finish="abort", cancelled=True)

    def step(self, request):
        place = request.number, len(request.tokens)
        draft = self.model.draft(*place, self.scenario["drafts"])
        for token in self.model.verify(*place, draft, self.masks(request, draft)):
            request.tokens.append(token)
            request.reply.update(self.ending(request))
            if request.reply["finish"]:
                break

    def masks(self, request, draft):
        return [self.mask(request, request.tokens + draft[:n]) for n in range(len(draft) + 1)]

    def mask(self, request, tokens):
        """None where anything may follow."""
        gate = self.gate(request, tokens) if request.grammar else None
        if gate is None:
            return None
        matcher = self.matcher(request)
        taken = matcher.take(tokens[gate:])
        return None if matcher.terminated or tokens[gate + taken :] else matcher.mask()

    def matcher(self, request):
        return Matcher(request.grammar, request.stops)

    def gate(self, request, tokens):
        if not self.scenario["reasoning"] or self.has_reasoned(request):
            return 0
        return tokens.index(END_THINK) + 1 if END_THINK in tokens else None

    def has_reasoned(self, request):
        hint = request.reasoning_ended
        return request.prompt.endswith("</think>") if hint is None else hint

    def ending(self, request):
        if request.tokens[-1] in request.stops and not request.ignore_eos:
            return {"finish": "stop"}
        if request.stop_string and request.stop_string in self.text(request):
            return {"finish": "stop", "stop_reason": request.stop_string}
        return {"finish": "length"} if len(request.tokens) == request.max_tokens else {}

    def text(self, request):
        shown = (token for token in request.tokens if token not in request.stops)
        return self.vocabulary.text(shown).decode(errors="replace")
