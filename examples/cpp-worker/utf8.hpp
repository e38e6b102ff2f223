// Conversions between code points and well-formed UTF-8.
#pragma once
#include <string>

inline std::string to_utf8(char32_t code) {
    if (code < 0x80) return std::string(1, char(code));
    int trailing = code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
    std::string bytes(1, char(0xFF80 >> trailing | code >> 6 * trailing));
    while (trailing--) bytes += char(0x80 | (code >> 6 * trailing & 0x3F));
    return bytes;
}

inline int trailing_bytes(unsigned char lead) {
    return lead < 0xC0 ? 0 : lead < 0xE0 ? 1 : lead < 0xF0 ? 2 : 3;
}

inline std::u32string from_utf8(const std::string& bytes) {
    std::u32string codes;
    for (unsigned char byte : bytes) {
        bool continues = (byte & 0xC0) == 0x80 && !codes.empty();
        if (continues) codes.back() = codes.back() << 6 | (byte & 0x3F);
        else codes += byte & 0x7F >> trailing_bytes(byte);
    }
    return codes;
}
