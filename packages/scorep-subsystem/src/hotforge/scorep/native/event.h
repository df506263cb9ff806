/* The built-in recorder's events. Each is one word: 4 bits of kind, 28 bits of a definition's id,
 * and 32 bits of ticks since the thread's last event. The kinds from SET_TIME on have a second
 * word, which holds their value. */

enum {
    ENTER,
    LEAVE,
    RECORDING_OFF,
    RECORDING_ON,
    SET_TIME,
    PARAMETER_INT,
    PARAMETER_UINT,
    PARAMETER_TEXT, /* The value is the id of the text's definition. */
};

static inline uint64_t pack_event(uint64_t kind, uint64_t id, uint32_t elapsed) {
    return kind << 60 | id << 32 | elapsed;
}

static inline unsigned event_kind(uint64_t word) { return word >> 60; }
static inline uint32_t event_id(uint64_t word) { return word >> 32 & 0xFFFFFFF; }
static inline uint32_t event_elapsed(uint64_t word) { return (uint32_t)word; }
