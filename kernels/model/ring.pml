/* The protocol of reference/ring.h and of the proxy's mailbox.rs, for the model checker spin.
 *
 * Producers post requests of 1 to 3 words through a ring of 4, so requests straddle its end and wait
 * for room. A request's words reach the host in any order. One request of each producer wants a
 * reply, and there are fewer reply slots than producers.
 *
 * Each BREAK_ macro removes one safeguard, and the check must then fail.
 */
#define PRODUCERS 3
#define REQUESTS 2
#define WORDS 4
#define SLOTS 2

#define LAP(position) (1 - (position) / WORDS % 2)

typedef Word { bit lap; byte position; byte length; byte ticket }

/* In host memory. */
Word ring[WORDS];
byte consumed;
byte answered[SLOTS];

/* In device memory. */
byte reserved, cached, tickets;
byte laps[SLOTS];

inline write(i) {
  d_step {
    ring[(start + i) % WORDS].lap = LAP(start + i);
    ring[(start + i) % WORDS].position = start + i;
    ring[(start + i) % WORDS].length = length;
    ring[(start + i) % WORDS].ticket = ticket;
    unwritten = unwritten & ~(1 << i)
  }
}

inline post() {
  d_step { start = reserved; reserved = reserved + length; unwritten = (1 << length) - 1 };
#ifndef BREAK_ROOM
  do
  :: start + length <= cached + WORDS -> break
  :: atomic { start + length > cached + WORDS && start <= cached + WORDS && cached < consumed ->
              seen = consumed };
     d_step { cached = (seen > cached -> seen : cached); seen = 0 }
  od;
#endif
  do
  :: atomic { unwritten & 1 -> write(0) }
  :: atomic { unwritten & 2 -> write(1) }
  :: atomic { unwritten & 4 -> write(2) }
  :: unwritten == 0 -> break
  od;
  start = 0
}

active [PRODUCERS] proctype producer() {
  byte start, length, unwritten, seen, ticket;

  length = _pid + 1;
  post();

  d_step { tickets++; ticket = tickets; length = 3 - _pid % 2 };
#ifndef BREAK_SLOTS
  laps[(ticket - 1) % SLOTS] == (ticket - 1) / SLOTS;
#endif
  post();
  answered[(ticket - 1) % SLOTS] == ticket;
  laps[(ticket - 1) % SLOTS] = (ticket - 1) / SLOTS + 1
}

active proctype proxy() {
  byte position, length, ticket, i, taken;

  do
  :: taken == PRODUCERS * REQUESTS -> break
  :: atomic { taken < PRODUCERS * REQUESTS && ring[position % WORDS].lap == LAP(position) ->
              length = ring[position % WORDS].length;
              ticket = ring[position % WORDS].ticket };
     do
     :: i == length -> break
     :: atomic {
#ifdef BREAK_FLAGS
          i < length ->
#else
          i < length && ring[(position + i) % WORDS].lap == LAP(position + i) ->
#endif
          assert(ring[(position + i) % WORDS].position == position + i);
          assert(ring[(position + i) % WORDS].length == length);
          i++
        }
     od;
     atomic { position = position + length; consumed = position; taken++; i = 0; length = 0 };
     atomic {
       if
       :: ticket > 0 -> answered[(ticket - 1) % SLOTS] = ticket; ticket = 0
       :: else
       fi
     }
  od;
  assert(position == reserved)
}
