// A minimal JSON reader, and the pieces for writing JSON as text.
#pragma once
#include <algorithm>
#include <cstdlib>
#include <stdexcept>
#include <vector>

#include "utf8.hpp"

namespace json {

struct Value {
    enum Type { Null, Bool, Number, String, Array, Object } type = Null;
    std::string text;               // a string's content, or a literal as it was written
    std::vector<Value> items;       // an array's items, or an object's values
    std::vector<std::string> keys;  // an object's keys, in step with `items`

    // An absent field reads as null, which is also 0 and an empty list.
    const Value& operator[](const std::string& key) const {
        static const Value absent;
        for (size_t i = 0; i < keys.size(); ++i)
            if (keys[i] == key) return items[i];
        return absent;
    }

    // Saturates, so a huge token id cannot wrap round into the vocabulary.
    long long integer() const { return std::strtoll(text.c_str(), nullptr, 10); }
};

class Reader {
public:
    static Value parse(const std::string& text) {
        Reader reader(text);
        Value value = reader.value(0);
        reader.skip_space();
        require(reader.at == text.size());
        return value;
    }

private:
    static constexpr int max_depth = 100;
    const std::string& text;
    size_t at = 0;

    explicit Reader(const std::string& text) : text(text) {}
    static void require(bool holds) { if (!holds) throw std::invalid_argument("malformed JSON"); }
    char next() { require(at < text.size()); return text[at++]; }
    void skip_space() { at = std::min(text.find_first_not_of(" \t\r\n", at), text.size()); }
    bool eat(char wanted) { skip_space(); return text[at] == wanted && ++at; }

    Value value(int depth) {
        require(depth < max_depth);
        if (eat('"')) return {Value::String, string(), {}, {}};
        if (eat('[')) return container(Value::Array, ']', depth);
        if (eat('{')) return container(Value::Object, '}', depth);
        size_t start = at;
        at = std::min(text.find_first_of(",]} \t\r\n", at), text.size());
        std::string word = text.substr(start, at - start);
        if (word == "null") return {};
        if (word == "true" || word == "false") return {Value::Bool, word, {}, {}};
        require(!word.empty() && word.find_first_not_of("0123456789+-.eE") == word.npos);
        return {Value::Number, word, {}, {}};
    }

    Value container(Value::Type type, char closer, int depth) {
        Value result{type, {}, {}, {}};
        while (!eat(closer)) {
            require(result.items.empty() || eat(','));
            if (type == Value::Object) {
                require(eat('"'));
                result.keys.push_back(string());
                require(eat(':'));
            }
            result.items.push_back(value(depth + 1));
        }
        return result;
    }

    std::string string() {
        std::string content;
        for (char c = next(); c != '"'; c = next()) {
            if (c == '\\') content += to_utf8(escape());
            else content += c;
        }
        return content;
    }

    char32_t escape() {
        char letter = next();
        size_t simple = std::string("\"\\/bfnrt").find(letter);
        if (simple != text.npos) return "\"\\/\b\f\n\r\t"[simple];
        require(letter == 'u');
        char32_t unit = hex_at(at);
        at += 4;
        if (unit >> 10 != 0xD800 >> 10 || text.compare(at, 2, "\\u") != 0) return unit;
        char32_t low = hex_at(at + 2);
        if (low >> 10 != 0xDC00 >> 10) return unit;
        at += 6;
        return 0x10000 + ((unit & 0x3FF) << 10 | (low & 0x3FF));
    }

    char32_t hex_at(size_t start) const {
        std::string digits = text.substr(start, 4);
        require(digits.size() == 4 && digits.find_first_not_of(hex_digits) == digits.npos);
        return std::stoul(digits, nullptr, 16);
    }
    static constexpr const char* hex_digits = "0123456789abcdefABCDEF";
};

// For the worker's own messages, which are printable ASCII.
inline std::string quote(const std::string& message) {
    std::string quoted = "\"";
    for (char c : message) quoted += c == '"' || c == '\\' ? std::string{'\\', c} : std::string{c};
    return quoted + '"';
}

inline std::string array(const std::vector<std::string>& items) {
    std::string joined;
    for (const std::string& item : items) joined += (joined.empty() ? "" : ",") + item;
    return '[' + joined + ']';
}

inline std::string object(const std::string& key, const std::string& value) {
    return '{' + quote(key) + ':' + value + '}';
}

}  // namespace json
