// Mixed interpreter work: objects, strings, regular expressions, JSON, closures, errors, the compiler.
(function () {
  var state = SEED;
  function random(limit) {
    state = state * 16807 % 2147483647;
    return state % limit;
  }

  var words = [];
  while (words.length < 1500) {
    var word = "";
    for (var left = 2 + random(8); left > 0; left--) word += String.fromCharCode(97 + random(1 + random(26)));
    words.push(word);
  }
  function anyWord() { return words[random(words.length)]; }

  function trees() {
    function insert(node, key) {
      if (!node) return { key: key, left: null, right: null };
      if (key < node.key) node.left = insert(node.left, key); else node.right = insert(node.right, key);
      return node;
    }
    function walk(node, visit) {
      if (node) { walk(node.left, visit); visit(node.key); walk(node.right, visit); }
    }
    var root = null, sum = 0;
    for (var i = 0; i < 300; i++) root = insert(root, random(100000));
    walk(root, function (key) { sum = (sum * 31 + key) | 0; });
    return sum;
  }

  function prose() {
    var parts = [], counts = Object.create(null);
    for (var i = 0; i < 100; i++) parts.push(anyWord() + "=" + random(99));
    var text = parts.join(" ").replace(/a([a-z])/g, function (all) { return all.toUpperCase(); });
    text.split(" ").forEach(function (part) {
      var match = /^(\w+)=(\d+)$/.exec(part);
      counts[match[1]] = (counts[match[1]] || 0) + parseInt(match[2], 10);
    });
    var seen = Object.keys(counts).sort(function (a, b) {
      return counts[b] - counts[a] || (a < b ? -1 : a > b ? 1 : 0);
    });
    return JSON.parse(JSON.stringify({ counts: counts, seen: seen })).counts[seen[0]] + text.length;
  }

  function Point(x, y) { this.x = x; this.y = y; }
  Point.prototype.plus = function (other) { return new Point(this.x + other.x, this.y + other.y); };
  Point.prototype.times = function (k) { return new Point(this.x * k, this.y * k); };
  Point.prototype.length = function () { return Math.sqrt(this.x * this.x + this.y * this.y); };

  function orbit() {
    var place = new Point(1 + random(1000) / 1000, 0), speed = new Point(0, 0.8);
    for (var i = 0; i < 200; i++) {
      speed = speed.plus(place.times(-0.01 / Math.pow(place.length(), 3)));
      place = place.plus(speed.times(0.01));
    }
    return Math.floor(place.length() * 1e6);
  }

  function formula(depth) {
    if (depth === 0 || random(7) === 0) return random(2) ? "x" : String(random(40));
    return "(" + formula(depth - 1) + " " + "+-*%^&".charAt(random(6)) + " " + formula(depth - 1) + ")";
  }

  function formulas() {
    var compiled = new Function("x", "if (x % 16 === 0) throw new RangeError(x); return " + formula(6));
    for (var sum = 0, x = 1; x <= 60; x++) {
      try { sum = (sum + compiled(x)) | 0; } catch (error) { sum += error.message.length; }
    }
    return sum;
  }

  function distance() {
    var a = new Array(7).join(anyWord()), b = new Array(7).join(anyWord()), above = [], i, j;
    for (j = 0; j <= b.length; j++) above[j] = j;
    for (i = 1; i <= a.length; i++) {
      var row = [i];
      for (j = 1; j <= b.length; j++) {
        var cost = a.charCodeAt(i - 1) === b.charCodeAt(j - 1) ? 0 : 1;
        row[j] = Math.min(above[j] + 1, row[j - 1] + 1, above[j - 1] + cost);
      }
      above = row;
    }
    return above[b.length];
  }

  var tasks = [trees, prose, orbit, formulas, distance], sums = [0, 0, 0, 0, 0];
  for (var round = 0; round < 170; round++) {
    tasks.forEach(function (task, i) { sums[i] = (sums[i] * 1009 + task()) | 0; });
  }
  return sums.join(" ");
})();
