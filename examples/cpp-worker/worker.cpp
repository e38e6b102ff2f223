// The protocol side of a conformance worker: frames, requests and operations.
#include <iostream>
#include <map>

#include "json.hpp"
#include "matcher.hpp"

using json::Value;

// The backend refuses with std::invalid_argument. Any other exception is the worker's own fault.
struct Unsupported : std::runtime_error { using runtime_error::runtime_error; };

template <class Action>
std::string answer_of(Action action) {
    try {
        return action();
    } catch (const Unsupported& why) {
        return json::object("$unsupported", json::quote(why.what()));
    } catch (const std::invalid_argument& why) {
        return json::object("$error", json::quote(why.what()));
    } catch (const std::exception& why) {
        return json::object("$broken", json::quote(why.what()));
    }
}

std::vector<Token> tokens_of(const Value& list) {
    std::vector<Token> tokens;
    for (const Value& item : list.items) tokens.push_back(item.integer());
    return tokens;
}

Regex parse_choice(const std::string& text) {
    Value options = json::Reader::parse(text);
    if (options.type != Value::Array || options.items.empty())
        throw std::invalid_argument("a choice needs a list with at least one option");
    Regex choice{Regex::Choice};
    for (const Value& option : options.items) {
        if (option.type != Value::String) throw std::invalid_argument("an option is not a string");
        Regex& literal = choice.parts.emplace_back(Regex{Regex::Sequence});
        for (char32_t c : from_utf8(option.text)) literal.parts.push_back(Regex::one_of({{c, c}}));
    }
    return choice;
}

Regex parse_constraint(const std::string& kind, const std::string& text) {
    if (kind == "regex") return RegexParser::parse(text);
    if (kind == "choice") return parse_choice(text);
    throw Unsupported("only regex and choice");
}

size_t accept_leading(Matcher& matcher, const std::vector<Token>& tokens) {
    size_t taken = 0;
    while (taken < tokens.size() && matcher.accept(tokens[taken])) ++taken;
    return taken;
}

bool allows(const std::string& mask, Token token) {
    return size_t(token) / 8 < mask.size() && mask[token / 8] >> token % 8 & 1;
}

void write_frame(const std::string& text, const std::string& blob = "") {
    std::cout << "conformance " << text.size() << ' ' << blob.size() << '\n'
              << text << blob << std::flush;
}

// Drops the blob: only `accept_text` would need it.
bool read_frame(std::string& text) {
    std::string word;
    size_t text_length, blob_length;
    if (!(std::cin >> word >> text_length >> blob_length) || word != "conformance") return false;
    text.resize(text_length + blob_length);
    std::cin.get();
    std::cin.read(text.data(), text.size());
    text.resize(text_length);
    return bool(std::cin);
}

class Worker {
public:
    void serve(const Value& request) {
        blob.clear();
        std::vector<std::string> answers;
        if (request["do"].text == "apply") {
            for (const Value& op : request["ops"].items)
                answers.push_back(answer_of([&] { return apply(op); }));
        } else {
            answers.push_back(answer_of([&] { return set_up(request); }));
        }
        write_frame(json::object("answers", json::array(answers)), blob);
    }

private:
    struct Slot {
        std::shared_ptr<const Vocabulary> vocabulary;
        std::vector<Token> stop_ids;
    };
    std::map<long long, Slot> slots;
    std::shared_ptr<const Grammar> grammar;
    std::map<long long, Matcher> matchers;
    std::string blob;

    std::string set_up(const Value& request) {
        if (request["do"].text == "load") load(request);
        else if (request["do"].text == "open") open(request);
        else throw Unsupported("no such request");
        return "null";
    }

    static std::vector<Token> stop_ids_or(const Value& request, std::vector<Token> fallback) {
        return request["stop_ids"].type == Value::Null ? fallback : tokens_of(request["stop_ids"]);
    }

    void load(const Value& request) {
        Value tokenizer = json::Reader::parse(request["tokenizer"].text);
        slots[request["slot"].integer()] = {
            std::make_shared<Vocabulary>(read_vocabulary(tokenizer, request["size"].integer())),
            stop_ids_or(request, {request["eos"].integer()})};
    }

    void open(const Value& request) {
        matchers.clear();
        grammar.reset();
        const Slot& slot = slots.at(request["slot"].integer());
        const std::vector<Value>& constraint = request["constraint"].items;
        Nfa nfa(parse_constraint(constraint.at(0).text, constraint.at(1).text));
        grammar = std::make_shared<Grammar>(
            Grammar{std::move(nfa), slot.vocabulary, stop_ids_or(request, slot.stop_ids)});
    }

    std::string apply(const Value& op) {
        const std::string& name = op["op"].text;
        std::vector<Token> tokens = tokens_of(op["tokens"]);
        long long id = op["matcher"].integer();

        if (name == "mask") return attach(find(id).mask());
        if (name == "decode" || name == "decode_forced") return decode(make(id), tokens);
        if (name == "accept" || name == "accept_batch")
            return std::to_string(accept_leading(find(id), tokens));
        if (name == "validate") {
            Matcher trial = find(id);
            return std::to_string(accept_leading(trial, tokens));
        }
        if (name == "flags")
            return json::object("terminated", find(id).terminated() ? "true" : "false");

        if (name == "new") make(id);
        else if (name == "reset") find(id).reset();
        else if (name == "rollback") find(id).rollback(op["count"].integer());
        else if (name == "fork")
            matchers.insert_or_assign(id, find(op["others"].items.at(0).integer()));
        else throw Unsupported("no such operation");
        return "null";
    }

    // The harness goes on using a matcher whose `new_reloaded`, say, was unsupported.
    Matcher& find(long long id) {
        if (!matchers.count(id)) throw Unsupported("that matcher was never made");
        return matchers.at(id);
    }

    Matcher& make(long long id) {
        if (!grammar) throw std::logic_error("no constraint is open");
        return matchers.insert_or_assign(id, Matcher(grammar)).first->second;
    }

    std::string decode(Matcher& matcher, const std::vector<Token>& tokens) {
        std::vector<std::string> masks;
        size_t allowed = 0, taken = 0;
        for (Token token : tokens) {
            std::string mask = matcher.mask();
            masks.push_back(attach(mask));
            if (allowed == taken && allows(mask, token)) ++allowed;
            if (!matcher.accept(token)) break;
            ++taken;
        }
        return json::array(
            {json::array(masks), std::to_string(allowed), std::to_string(taken), "null"});
    }

    std::string attach(const std::string& bytes) {
        std::string start = std::to_string(blob.size());
        blob += bytes;
        return json::object("$bytes", json::array({start, std::to_string(blob.size())}));
    }
};

int main() {
    std::ios::sync_with_stdio(false);
    write_frame(R"json({"protocol": 1, "target": {"version": "1.0", "stop_routes":
        {"tokenizer": "load(stop_ids)", "matcher": "open(stop_ids)"}}})json");
    Worker worker;
    for (std::string text; read_frame(text);) worker.serve(json::Reader::parse(text));
}
