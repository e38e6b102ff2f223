// A Thompson NFA whose edges are sets of characters, fed with UTF-8 one byte at a time.
#pragma once
#include <optional>

#include "regex.hpp"

class Nfa {
public:
    struct Position {
        std::vector<int> states;
        char32_t code = 0;            // the bits so far of a character that is split
        int missing = 0, length = 0;  // its trailing bytes: those still to come, and all
    };

    explicit Nfa(const Regex& regex) { start.states = closure({compile(regex, accepting)}); }

    Position start;

    static bool complete(const Position& position) {
        return std::count(position.states.begin(), position.states.end(), accepting) > 0;
    }

    // Every state can reach the accepting one, so any position returned can still be completed.
    std::optional<Position> advance(Position position, const std::string& bytes) const {
        for (unsigned char byte : bytes)
            if (!step(position, byte)) return std::nullopt;
        return position;
    }

private:
    struct State {
        CharSet set;  // empty if the state moves on without reading
        std::vector<int> next;
    };
    static constexpr int accepting = 0;
    std::vector<State> states{1};
    long budget = 200000;  // nested repeats multiply, so bounding each count is not enough

    int add(CharSet set, std::vector<int> next) {
        states.push_back({std::move(set), std::move(next)});
        return int(states.size()) - 1;
    }

    // Returns a state that matches `regex` and then goes on to `next`.
    int compile(const Regex& regex, int next) {
        budget -= 1 + regex.set.size();
        if (budget < 0) throw std::invalid_argument("the constraint is too large");
        if (regex.kind == Regex::Character) return add(encodable(regex.set), {next});
        if (regex.kind == Regex::Repeat) return compile_repeat(regex, next);
        std::vector<int> branches;
        for (auto part = regex.parts.rbegin(); part != regex.parts.rend(); ++part) {
            if (regex.kind == Regex::Sequence) next = compile(*part, next);
            else branches.push_back(compile(*part, next));
        }
        return regex.kind == Regex::Sequence ? next : add({}, branches);
    }

    int compile_repeat(const Regex& repeat, int next) {
        const Regex& body = repeat.parts[0];
        int entry = next;
        if (repeat.max == Regex::unbounded) {
            entry = add({}, {next});
            int again = compile(body, entry);
            states[entry].next.push_back(again);
        }
        for (int i = repeat.min; i < repeat.max; ++i) entry = add({}, {compile(body, entry), next});
        for (int i = 0; i < repeat.min; ++i) entry = compile(body, entry);
        return entry;
    }

    static CharSet encodable(const CharSet& set) {
        CharSet excluded = complement(set);
        excluded.push_back({0xD800, 0xDFFF});
        CharSet result = complement(excluded);
        if (result.empty()) throw std::invalid_argument("a class matches no character");
        return result;
    }

    std::vector<int> closure(std::vector<int> pending) const {
        std::vector<int> reached;
        std::vector<bool> seen(states.size());
        while (!pending.empty()) {
            int id = pending.back();
            pending.pop_back();
            if (seen[id]) continue;
            seen[id] = true;
            const State& state = states[id];
            if (id == accepting || !state.set.empty()) reached.push_back(id);
            else pending.insert(pending.end(), state.next.begin(), state.next.end());
        }
        return reached;
    }

    bool step(Position& at, unsigned char byte) const {
        bool continues = (byte & 0xC0) == 0x80;
        if (continues != (at.missing > 0)) return false;
        at.missing = continues ? at.missing - 1 : at.length = trailing_bytes(byte);
        at.code = continues ? at.code << 6 | (byte & 0x3F) : byte & 0x7F >> at.length;

        // The characters that these bytes can still become, without the overlong forms.
        static constexpr char32_t shortest[] = {0, 0x80, 0x800, 0x10000};
        char32_t first = std::max<char32_t>(at.code << 6 * at.missing, shortest[at.length]);
        char32_t last = ((at.code + 1) << 6 * at.missing) - 1;
        auto overlaps = [&](Range r) { return std::max(first, r.first) <= std::min(last, r.last); };

        std::vector<int> alive;
        for (int id : at.states)
            if (std::any_of(states[id].set.begin(), states[id].set.end(), overlaps))
                alive.push_back(at.missing ? id : states[id].next[0]);
        if (alive.empty()) return false;
        at.states = at.missing ? alive : closure(alive);
        return true;
    }
};
