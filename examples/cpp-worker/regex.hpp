// Parses a small regex syntax into a tree, and refuses all other syntax.
#pragma once
#include <algorithm>
#include <stdexcept>
#include <string_view>
#include <vector>

#include "utf8.hpp"

struct Range { char32_t first, last; };
using CharSet = std::vector<Range>;

inline CharSet complement(CharSet set) {
    std::sort(set.begin(), set.end(), [](Range a, Range b) { return a.first < b.first; });
    set.push_back({0x110000, 0x110000});
    CharSet gaps;
    char32_t uncovered = 0;
    for (Range range : set) {
        if (range.first > uncovered) gaps.push_back({uncovered, range.first - 1});
        uncovered = std::max<char32_t>(uncovered, range.last + 1);
    }
    return gaps;
}

struct Regex {
    static constexpr int unbounded = -1;
    enum Kind { Character, Sequence, Choice, Repeat } kind;
    std::vector<Regex> parts = {};
    CharSet set = {};
    int min = 0, max = 0;

    static Regex one_of(CharSet set) { return {Character, {}, std::move(set)}; }
};

class RegexParser {
public:
    static Regex parse(const std::string& pattern) {
        RegexParser parser(from_utf8(pattern));
        parser.eat('^');  // the whole output is matched, so anchors at the ends add nothing
        Regex regex = parser.choice(0);
        require(parser.at == parser.text.size(), "unmatched )");
        return regex;
    }

private:
    static constexpr int max_depth = 100, max_repeat = 1000;
    std::u32string text;
    size_t at = 0;

    explicit RegexParser(std::u32string text) : text(std::move(text)) {}
    static void require(bool ok, const char* why) { if (!ok) throw std::invalid_argument(why); }
    static bool among(std::u32string_view set, char32_t c) { return set.find(c) != set.npos; }
    bool sees(std::u32string_view set) const { return at < text.size() && among(set, text[at]); }
    bool eat(char32_t wanted) { return sees({&wanted, 1}) && ++at; }
    char32_t next() { require(at < text.size(), "the pattern ends early"); return text[at++]; }

    Regex choice(int depth) {
        require(depth <= max_depth, "groups are nested too deeply");
        Regex result{Regex::Choice};
        do {
            Regex& branch = result.parts.emplace_back(Regex{Regex::Sequence});
            while (at < text.size() && !sees(U"|)")) branch.parts.push_back(repeated(atom(depth)));
        } while (eat('|'));
        return result;
    }

    Regex repeated(Regex body) {
        if (!sees(U"*+?{")) return body;
        char32_t sign = next();
        Regex result{Regex::Repeat, {}, {}, sign == '+', sign == '?' ? 1 : Regex::unbounded};
        if (sign == '{') {
            result.min = result.max = count();
            if (eat(',')) result.max = sees(U"}") ? Regex::unbounded : count();
            require(eat('}'), "unclosed repeat");
            require(result.max == Regex::unbounded || result.min <= result.max, "reversed repeat");
        }
        eat('?');  // laziness does not change which whole outputs match
        result.parts.push_back(std::move(body));
        return result;
    }

    int count() {
        int value = 0;
        require(sees(U"0123456789"), "a repeat needs a count");
        while (sees(U"0123456789")) {
            value = value * 10 + (next() - '0');
            require(value <= max_repeat, "a repeat count is too large");
        }
        return value;
    }

    Regex atom(int depth) {
        if (at + 1 == text.size() && eat('$')) return {Regex::Sequence};
        require(!sees(U"*+?{}]^$"), "a misplaced anchor or operator");
        if (eat('.')) return Regex::one_of(complement({{'\n', '\n'}}));
        if (eat('[')) return Regex::one_of(bracket());
        if (!eat('(')) return Regex::one_of(character());
        require(!eat('?') || eat(':'), "unsupported kind of group");
        Regex group = choice(depth + 1);
        require(eat(')'), "unclosed group");
        return group;
    }

    CharSet bracket() {
        bool negated = eat('^');
        CharSet set;
        do {
            CharSet item = bracket_character();
            if (sees(U"-") && text[at + 1] != ']') {
                require(text[++at] != '-', "set operations are unsupported");
                CharSet end = bracket_character();
                require(single(item) && single(end) && item[0].first <= end[0].last, "bad range");
                item[0].last = end[0].last;
            }
            set.insert(set.end(), item.begin(), item.end());
        } while (!eat(']'));
        return negated ? complement(set) : set;
    }

    static bool single(const CharSet& set) { return set[0].first == set.back().last; }

    CharSet bracket_character() {
        bool doubled = sees(U"&~-") && text[at + 1] == text[at];
        require(!sees(U"[]") && !doubled, "regex dialects disagree about this class");
        return character();
    }

    CharSet character() {
        char32_t c = next();
        if (c != '\\') return {{c, c}};
        c = next();
        if (among(U"dws", c)) return shorthand(c);
        if (among(U"DWS", c)) return complement(shorthand(c - 'A' + 'a'));
        if (among(U"xu", c)) c = hex(c == 'x' ? 2 : 4);
        else if (among(U"tnvfr", c)) c = '\t' + std::u32string_view(U"tnvfr").find(c);
        else require(among(U"\\.*+?()[]{}|^$/-\"'#&~ ", c), "unsupported escape");
        return {{c, c}};
    }

    static CharSet shorthand(char32_t letter) {
        if (letter == 'd') return {{'0', '9'}};
        if (letter == 's') return {{'\t', '\r'}, {' ', ' '}};
        return {{'0', '9'}, {'A', 'Z'}, {'_', '_'}, {'a', 'z'}};
    }

    char32_t hex(size_t length) {
        std::string digits;
        while (digits.size() < length && sees(U"0123456789abcdefABCDEF")) digits += char(next());
        require(digits.size() == length, "bad hex escape");
        return std::stoul(digits, nullptr, 16);
    }
};
