// Follows one output token by token, and says which tokens may come next.
#pragma once
#include <memory>

#include "nfa.hpp"
#include "vocabulary.hpp"

using Token = long long;

struct Grammar {
    Nfa nfa;
    std::shared_ptr<const Vocabulary> vocabulary;
    std::vector<Token> stop_ids;
};

class Matcher {
public:
    explicit Matcher(std::shared_ptr<const Grammar> compiled)
        : grammar(std::move(compiled)), history{grammar->nfa.start} {}

    bool terminated() const { return history.back().states.empty(); }
    void reset() { history.resize(1); }

    bool accept(Token token) {
        std::optional<Nfa::Position> position = after(token);
        if (position) history.push_back(std::move(*position));
        return position.has_value();
    }

    void rollback(size_t count) {
        if (count >= history.size()) throw std::invalid_argument("not that many tokens were taken");
        history.resize(history.size() - count);
    }

    std::string mask() const {
        size_t size = grammar->vocabulary->size();
        std::string bits((size + 31) / 32 * 4, '\0');
        for (size_t id = 0; id < size; ++id)
            if (after(id)) bits[id / 8] |= 1 << id % 8;
        return bits;
    }

private:
    std::shared_ptr<const Grammar> grammar;
    std::vector<Nfa::Position> history;  // the start, then one for each token taken

    // A stop id leads to the position with no states, from which nothing is allowed.
    std::optional<Nfa::Position> after(Token token) const {
        const auto& [nfa, vocabulary, stop_ids] = *grammar;
        if (std::count(stop_ids.begin(), stop_ids.end(), token))
            return Nfa::complete(history.back()) ? std::optional(Nfa::Position{}) : std::nullopt;
        if (size_t(token) >= vocabulary->size() || (*vocabulary)[token].empty()) return {};
        return nfa.advance(history.back(), (*vocabulary)[token]);
    }
};
