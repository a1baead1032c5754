"""The functions that turn a text or a list of tags into IDs, as `tfops.schema.texts` does."""

import numpy as np

from tfops import schema
from tfops.codegen.c import statements
from tfops.codegen.c.statements import Constants
from tfops.schema import texts

TEXT_IDS = """\
/* The character at `*text` in lower case, and 0 at the end. It moves `*text` past any other. */
static uint32_t next_letter(const unsigned char **text) {
  uint32_t code = **text;
  const int following = code >= 0xF0 ? 3 : code >= 0xE0 ? 2 : code >= 0xC0 ? 1 : 0;
  if (code) ++*text;
  if (following) code &= 0x3Fu >> following;
  for (int i = 0; i < following && (**text & 0xC0) == 0x80; i++)
    code = code << 6 | (*(*text)++ & 0x3F);
  const bool is_capital = (code >= 0x41 && code <= 0x5A) || (code >= 0xC0 && code <= 0xDE) ||
                          (code >= 0x391 && code <= 0x3A9) || (code >= 0x410 && code <= 0x42F);
  return is_capital ? code + 32 : code;
}

/* Kana and ideographs have no spaces between words, so each counts as a word. */
static bool stands_alone(uint32_t code) { return code >= 0x3040 && code <= 0x9FFF; }

static bool is_in_words(uint32_t code) {
  return (code >= 'a' && code <= 'z') || (code >= '0' && code <= '9') || code >= 0xA000 ||
         (code >= 0xC0 && code <= 0x1FFF) || (code >= 0x2070 && code <= 0x2FFF);
}

typedef struct { const unsigned char *start; size_t letters; } word_span;

/* The next word, which has no letters at the end of the text. It moves `*text` past the word. */
static word_span next_word(const unsigned char **text) {
  word_span word = {*text, 0};
  for (;;) {
    const unsigned char *after = *text;
    const uint32_t code = next_letter(&after);
    if (after == *text || (word.letters && !is_in_words(code))) return word;
    *text = after;
    if (is_in_words(code) || stands_alone(code)) word.letters++;
    else word.start = after;
    if (stands_alone(code)) return word;
  }
}

/* zlib's CRC-32, continued over the UTF-8 of one character. */
static uint32_t hash_letter(uint32_t crc, uint32_t code) {
  const int following = code >= 0x10000 ? 3 : code >= 0x800 ? 2 : code >= 0x80 ? 1 : 0;
  const uint32_t lead = following ? 0xFF80u >> following & 0xFF : 0;
  crc = ~crc;
  for (int i = following; i >= 0; i--) {
    crc ^= i == following ? lead | code >> 6 * i : 0x80 | (code >> 6 * i & 0x3F);
    for (int bit = 0; bit < 8; bit++) crc = crc >> 1 ^ (crc & 1 ? 0xEDB88320u : 0);
  }
  return ~crc;
}

static uint32_t hash_letters(uint32_t crc, const unsigned char *start, size_t letters) {
  while (letters--) crc = hash_letter(crc, next_letter(&start));
  return crc;
}

typedef struct { int32_t *ids; size_t count, length; uint32_t buckets; } id_list;

static void add_token(id_list *list, uint32_t crc) {
  const int32_t id = (int32_t)(1 + crc % (list->buckets - 1));
  for (size_t i = 0; i < list->count; i++)
    if (list->ids[i] == id) return;
  if (list->count < list->length) list->ids[list->count++] = id;
}

/* Each run of `piece` characters in "<word>", with "#" in front. */
static void add_pieces(id_list *list, word_span word, size_t piece) {
  if (!piece || word.letters + 2 <= piece) return;
  const uint32_t mark = hash_letter(0, '#');
  add_token(list, hash_letters(hash_letter(mark, '<'), word.start, piece - 1));
  for (; word.letters >= piece; word.letters--, next_letter(&word.start))
    add_token(list, hash_letters(mark, word.start, piece));
  add_token(list, hash_letter(hash_letters(mark, word.start, word.letters), '>'));
}

static const unsigned char *past_spaces(const unsigned char *text) {
  while (*text == ' ' || (*text >= '\\t' && *text <= '\\r')) text++;
  return text;
}

/* Whether the text is one of the `count` marks for missing, which follow a 0 each. */
static bool is_mark(const unsigned char *text, const unsigned char *marks, size_t count) {
  for (; count; count--) {
    const unsigned char *at = past_spaces(text);
    bool is_same = true;
    for (marks++; *marks;) is_same &= next_letter(&marks) == next_letter(&at);
    if (is_same && !*past_spaces(at)) return true;
  }
  return false;
}

/* The different IDs of the words, then of neighbouring pairs, then of the words' pieces. */
static void text_ids(const char *given, id_list list, size_t piece, const unsigned char *marks,
                     size_t mark_count) {
  const unsigned char *text = (const unsigned char *)given, *at;
  word_span word, next;
  for (size_t i = 0; i < list.length; i++) list.ids[i] = 0;
  if (!text || is_mark(text, marks, mark_count)) return;
  for (at = text; (word = next_word(&at)).letters;)
    add_token(&list, hash_letters(0, word.start, word.letters));
  for (at = text, word = next_word(&at); (next = next_word(&at)).letters; word = next) {
    const uint32_t first = hash_letter(hash_letters(0, word.start, word.letters), ' ');
    add_token(&list, hash_letters(first, next.start, next.letters));
  }
  for (at = text; (word = next_word(&at)).letters;) add_pieces(&list, word, piece);
}
"""
INSERT_ID = """\
/* Keeps `ids` different and rising, before their padding of 0. A full row loses its largest. */
static void insert_id(int32_t *ids, size_t length, int32_t id) {
  for (size_t i = 0; id && i < length && ids[i] != id; i++)
    if (!ids[i] || id < ids[i]) {
      const int32_t moved = ids[i];
      ids[i] = id;
      id = moved;
    }
}
"""


def declaration(name: str, rule: schema.Rule) -> tuple[str, str]:
    """What the function called `name` does, and its declaration."""
    ids = f"int32_t ids[{rule.length}]"
    if rule.kind == schema.TEXT:
        about = "Makes the IDs of a text in UTF-8, with composed accents (NFC). NULL is missing."
        return about, f"void {name}(const char *text, {ids})"
    about = "Makes the IDs of `count` tags in UTF-8, in any order."
    return about, f"void {name}(const char *const *tags, size_t count, {ids})"


def definition(name: str, rule: schema.Rule, constants: Constants) -> str:
    """The function called `name`."""
    if rule.kind == schema.TEXT:
        marks, _ = constants.text(sorted(rule.marks))
        lines = [
            f"const id_list list = {{ids, 0, {rule.length}, {rule.buckets}}};",
            f"text_ids(text, list, {rule.piece}, {marks}, {len(rule.marks)});",
        ]
    else:
        ids = {tag: texts.FIRST_TAG + at for at, tag in enumerate(rule.words or ())}
        known = {spelling: ids.get(tag, texts.PADDING) for spelling, tag in rule.lookup().items()}
        results = np.array([*known.values(), texts.UNSEEN_TAG], np.int32)
        found = statements.find(constants, "tags[i]", np.array([*known], object), results)
        lines = [
            f"for (size_t i = 0; i < {rule.length}; i++) ids[i] = 0;",
            f"for (size_t i = 0; i < count; i++) insert_id(ids, {rule.length}, {found});",
        ]
    body = "".join(f"  {line}\n" for line in lines)
    return f"{declaration(name, rule)[1]} {{\n{body}}}\n"
