// The headline: what is wrong, why, and which command to run next.

import { html } from './dom.js';
import { age, clock, count, duration, list, number } from './format.js';
import { command, consoleLink, errorText } from './parts.js';

// The seconds after which a transaction that is not blocked is worth a look.
const slowAfter = 60;

const are = (n) => (n === 1 ? 'is' : 'are');
const unreachable = (status) => status.nodes.filter((n) => n.role === 'unreachable');
const voting = (status) => status.nodes.filter((n) => ['leader', 'follower', 'candidate'].includes(n.role));
const notes = (nodes) => nodes.filter((n) => n.note).map((n) => `${n.id}: ${n.note}`).join('\n');

function lostContact({ contact, status, statusAt, activityAt, error }) {
  const others = status?.nodes.filter((n) => n.address !== location.host) ?? [];
  return {
    tone: 'bad',
    title: contact === 'silent' ? 'This node is not answering' : 'This node cannot report on the cluster',
    text: [
      status && `Nothing below is live: the last answer came at ${clock(Math.max(statusAt, activityAt))}. `,
      'The page keeps trying.',
      others.length > 0 && [' The cluster may be well, so ask another node: ', others.map((n, i) => [i > 0 && ', ', consoleLink(n)]), '.'],
    ],
    error: `${location.host}: ${error}`,
    commands: [['status', '--addr', status?.nodes.map((n) => n.address).join(',') || location.host]],
  };
}

function noLeader({ status }) {
  const lost = unreachable(status).map((n) => n.id);
  return {
    tone: 'bad',
    title: 'The cluster has no leader',
    text: [
      'Nothing commits until a majority of the voting nodes elect one. ',
      lost.length > 0 && `This node cannot reach ${list(lost)}: start what has stopped, or mend the network. If this node is the one cut off, the others may have a leader.`,
    ],
    error: notes(status.nodes),
    commands: [['status'], ['doctor']],
  };
}

function* blockages({ activity }) {
  for (const [store, n] of Object.entries(activity.blockedByStore).sort((a, b) => b[1] - a[1])) {
    const stuck = (branch) => branch.store === store && branch.state === 'blocked';
    // The list is cut short, and may have none of this store's.
    const oldest = activity.transactions.find((t) => t.branches.some(stuck));
    yield {
      tone: 'bad',
      title: `${count(n, 'transaction')} ${are(n)} blocked on store ${store}`,
      text: [
        oldest && `${n === 1 ? 'It' : 'The oldest'} began ${duration(age(activity, oldest.started))} ago. `,
        'A blocked transaction is committed, and holds its locks until the store takes its writes. ',
        'Mend the cause, and Lockstep finishes it. If that cannot be done, see ', html('code', {}, 'lockstep tx abandon --help'), '.',
      ],
      error: oldest?.branches.find(stuck).error,
      commands: oldest ? [['tx', 'show', oldest.id], ['tx', 'retry', oldest.id]] : [['tx', 'list']],
    };
  }
}

function* doubts({ activity: { inDoubt }, status: { unsurveyed } }) {
  if (inDoubt > 0) {
    yield {
      tone: 'bad', title: `${count(inDoubt, 'transaction')} ${are(inDoubt)} in doubt`,
      text: 'The cluster was recovered, and its log lacks the outcome. What is in doubt holds its locks until you settle it. The evidence of each store is below.',
      commands: [['tx', 'settle', '--all', '--dry-run'], ['tx', 'settle', '--all']],
    };
  }
  if (unsurveyed.length > 0) {
    yield {
      tone: 'bad', title: `${unsurveyed.length === 1 ? 'Store' : 'Stores'} ${list(unsurveyed)} ${are(unsurveyed.length)} not surveyed yet`,
      text: 'After a recovery, a store takes no request until it has been searched for what the lost cluster left there.', commands: [['status']],
    };
  }
}

function* outages({ status }) {
  for (const store of status.stores.filter((s) => s.state === 'down')) {
    yield {
      tone: 'bad', title: `Store ${store.name} is down`, error: store.error, commands: [['doctor']],
      text: 'New transactions that touch it abort. The other stores go on.',
    };
  }
  const lost = unreachable(status);
  if (lost.length > 0) {
    yield {
      tone: 'warn',
      title: `${lost.length === 1 ? 'Node' : 'Nodes'} ${list(lost.map((n) => n.id))} ${are(lost.length)} unreachable`,
      text: `Commits go on${voting(status).length > 2 ? '' : ', but the loss of one more voting node would stop them'}. Start what has stopped, or replace it.`,
      error: notes(lost), commands: [['doctor']],
    };
  }
  for (const node of status.nodes.filter((n) => ['learner', 'waiting'].includes(n.role))) {
    yield {
      tone: 'warn', title: `Node ${node.id} does not vote`, error: notes([node]),
      commands: [node.role === 'learner' ? ['cluster', 'join', `${node.id}=${node.address}`] : ['doctor']],
    };
  }
}

function* delays({ activity }) {
  for (const { store, backfill } of activity.models.filter((m) => m.backfill?.error)) {
    yield {
      tone: 'warn', title: `The backfill of store ${store} is failing`, error: backfill.error, commands: [['status']],
      text: 'It is tried again. Until it ends, the tables that it fills lack rows.',
    };
  }
  const slow = activity.transactions.find((t) => ['undecided', 'committed'].includes(t.state) && age(activity, t.started) > slowAfter);
  if (slow) {
    yield {
      tone: 'warn', title: `A transaction has been running for ${duration(age(activity, slow.started))}`,
      text: 'It holds its locks meanwhile. A large import can take this long.', commands: [['tx', 'show', slow.id]],
    };
  }
}

function allWell({ status }) {
  const stores = status.stores.length;
  return {
    tone: 'good',
    title: 'All is well',
    text: `${status.leader} leads ${count(status.nodes.length, 'node')}, ` +
      `${stores === 0 ? 'there is no store yet' : `${count(stores, 'store')} ${are(stores)} up`}, and nothing is blocked.`,
  };
}

// Returns at least one finding, the gravest first.
export function findings(cluster) {
  switch (cluster.contact) {
    case 'asking':
      return [{ tone: 'idle', title: 'Asking the cluster…' }];
    case 'leaderless':
      return [noLeader(cluster)];
    case 'live': {
      const found = [...blockages(cluster), ...doubts(cluster), ...outages(cluster), ...delays(cluster)];
      return found.length > 0 ? found : [allWell(cluster)];
    }
    default:
      return [lostContact(cluster)];
  }
}

// More would push the rest of the page out of sight.
const mostFindings = 5;

export const health = (found) => [
  found.slice(0, mostFindings).map(({ tone, title, text, error, commands }, i) => html('div', { class: `finding ${tone}` },
    i === 0 ? html('h1', { 'aria-live': 'polite' }, title) : html('h2', {}, title),
    text && html('p', {}, text),
    errorText(error),
    commands && html('div', { class: 'commands' }, commands.map((words) => command(...words))))),
  found.length > mostFindings && html('p', { class: 'note' }, `And ${number(found.length - mostFindings)} more, in the panels below.`),
];
