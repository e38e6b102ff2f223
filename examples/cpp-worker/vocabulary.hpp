// The bytes that each token id stands for, read from a Hugging Face tokenizer.json.
#pragma once
#include "json.hpp"

// One entry for each id below the model's width. Special and padding ids have no bytes.
using Vocabulary = std::vector<std::string>;

inline std::string byte_level_bytes(const std::string& piece) {
    static const std::string moved = [] {
        std::string bytes;
        for (int byte = 0; byte < 256; ++byte)
            if (byte < 33 || (byte > 126 && byte < 161) || byte == 173) bytes += char(byte);
        return bytes;
    }();
    std::string bytes;
    for (char32_t code : from_utf8(piece)) bytes += code < 256 ? char(code) : moved.at(code - 256);
    return bytes;
}

inline std::string byte_fallback_bytes(const std::string& piece) {
    if (piece.size() == 6 && piece.compare(0, 3, "<0x") == 0 && piece.back() == '>')
        return std::string(1, char(std::stoi(piece.substr(3, 2), nullptr, 16)));
    std::string bytes;
    for (char32_t code : from_utf8(piece)) bytes += to_utf8(code == U'\u2581' ? U' ' : code);
    return bytes;
}

inline Vocabulary read_vocabulary(const json::Value& tokenizer, size_t size) {
    bool byte_level = tokenizer["decoder"]["type"].text == "ByteLevel";
    Vocabulary vocabulary(size);
    std::vector<bool> added(size);
    for (const json::Value& token : tokenizer["added_tokens"].items) {
        size_t id = token["id"].integer();
        if (id >= size) continue;
        added[id] = true;
        if (token["special"].text != "true") vocabulary[id] = token["content"].text;
    }
    const json::Value& pieces = tokenizer["model"]["vocab"];
    bool listed = pieces.type == json::Value::Array;  // Unigram: [piece, score] in order of id
    for (size_t i = 0; i < pieces.items.size(); ++i) {
        size_t id = listed ? i : pieces.items[i].integer();
        if (id >= size || added[id]) continue;
        const std::string& piece = listed ? pieces.items[i].items.at(0).text : pieces.keys[i];
        vocabulary[id] = byte_level ? byte_level_bytes(piece) : byte_fallback_bytes(piece);
    }
    return vocabulary;
}
