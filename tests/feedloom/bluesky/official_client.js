// Reads a feed generator with Bluesky's own packages, and prints what it got.
// The client checks each answer against its lexicon, and throws at one that is not valid.

import { createInterface } from "node:readline";
import { AtpBaseClient, lexicons } from "@atproto/api";
import { P256Keypair, Secp256k1Keypair } from "@atproto/crypto";
import { createServiceJwt } from "@atproto/xrpc-server";

const SKELETON = "app.bsky.feed.getFeedSkeleton";
const INTERACTIONS = "app.bsky.feed.sendInteractions";
const CURVES = { k256: Secp256k1Keypair, p256: P256Keypair };

// The test puts these keys in its directory, and then says what to ask.
const keys = {};
for (const [curve, Keypair] of Object.entries(CURVES)) keys[curve] = await Keypair.create();
console.log(JSON.stringify({ k256: keys.k256.did(), p256: keys.p256.did() }));
const { value: line } = await createInterface(process.stdin)[Symbol.asyncIterator]().next();
const { url, service, feed, readers, record } = JSON.parse(line);
const api = new AtpBaseClient(url).app.bsky.feed;

async function as(curve, changes = {}) {
  const claims = { iss: readers[curve], aud: service, lxm: SKELETON, keypair: keys[curve] };
  const token = await createServiceJwt({ ...claims, exp: Date.now() / 1000 + 600, ...changes });
  return { headers: { authorization: `Bearer ${token}` } };
}

// As Bluesky pages, which stops at an empty page or an unchanged cursor.
async function readToTheEnd(options) {
  const items = [];
  for (let cursor; ; ) {
    const { data } = await api.getFeedSkeleton({ feed, limit: 7, cursor }, await options());
    items.push(...data.feed);
    if (!data.feed.length || !data.cursor || data.cursor === cursor) return items;
    cursor = data.cursor;
  }
}

const outcome = (call) =>
  call.then(
    () => "accepted",
    (error) => `${error.status} ${error.error}`,
  );

lexicons.assertValidRecord("app.bsky.feed.generator", record);
const report = {
  described: (await api.describeFeedGenerator()).data,
  unknown: await outcome(api.getFeedSkeleton({ feed: `${feed}-missing` })),
  anonymous: await readToTheEnd(() => ({})),
};
for (const [curve, Keypair] of Object.entries(CURVES)) {
  const ask = async (changes) => outcome(api.getFeedSkeleton({ feed }, await as(curve, changes)));
  const items = await readToTheEnd(() => as(curve));
  const interactions = [{ item: items[1].post, event: "app.bsky.feed.defs#requestLess" }];
  const send = async (changes) =>
    outcome(api.sendInteractions({ feed, interactions }, await as(curve, changes)));
  report[curve] = {
    items,
    outcomes: {
      wrongKey: await ask({ keypair: await Keypair.create() }),
      othersAccount: await ask({ iss: readers[curve === "k256" ? "p256" : "k256"] }),
      expired: await ask({ exp: Math.floor(Date.now() / 1000) - 1 }),
      foreign: await ask({ aud: "did:web:other.example.com" }),
      noMethod: await ask({ lxm: null }),
      wrongMethod: await send(),
      interaction: await send({ lxm: INTERACTIONS, aud: `${service}#bsky_fg` }),
    },
  };
}
console.log(JSON.stringify(report));
