# beaneater.rb ADDRESS: runs beaneater's own worker loop, which retries and buries, and prints what it saw as JSON.
require 'beaneater'
require 'json'

class Passing < StandardError; end

client = Beaneater.new(ARGV[0])
%w[plain flaky broken].each { |body| client.tubes['work'].put(body) }
client.tubes['2024'].put('last', pri: 100_000, ttr: 45)

ran = []
client.jobs.register('work', retry_on: [Passing], max_retries: 2) do |job|
  ran << job.body
  raise Passing if job.body == 'flaky' && job.stats.releases.zero?
  raise 'broken' if job.body == 'broken'
end
client.jobs.register('2024') do |job|
  ran << [job.body, job.tube, job.ttr]
  client.jobs.stop!
end
client.jobs.process!(release_delay: 0)

buried = client.tubes['work'].peek(:buried)
puts JSON.generate(ran: ran, buried: [buried.body, client.jobs.find(buried.id).stats.state],
                   tubes: client.tubes.all.map(&:name).sort, deletes: client.stats.cmd_delete,
                   total: client.tubes['work'].stats.total_jobs)
